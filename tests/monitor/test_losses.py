"""Kept events go only by their lifetime, their size limit or a command, and a loss is told."""

import fcntl
import os
import random
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from uuid import UUID

import pytest

from streameval import Monitor
from streameval.errors import NotKept, StreamevalError
from streameval.monitor.maintenance import sealing
from streameval.storage.block_store import BlockFolder, DiskSpace
from streameval.storage.store import Store
from tests import programs
from tests.monitor.rig import DAY, HOUR
from tests.monitor.test_ids_and_labels import Clock, counts, failing
from tests.monitor.test_mishaps import flip
from tests.programs import program, run, wait_for
from tests.server.asking import ndjson


class Site:
    """A monitor in a folder, on a fake clock."""

    def __init__(self, folder):
        self.folder, self.clock = folder, Clock()
        self.files = {}

    def open(self, **config):
        return Monitor({"state_dir": str(self.folder), **config}, clock=self.clock)

    def fill(self, *batches, **config):
        """A day and a file for each batch, of 100 events."""
        for batch in batches:
            with self.open(**config) as monitor:
                monitor.observe_many(scored(100), batch=batch)
            (self.files[batch],) = {*self.folder.glob("journal/*.parquet")} - {*self.files.values()}
            self.clock.time += DAY

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "state")


def scored(count):
    return [{"score": n / count, "label": n % 2} for n in range(count)]


def everything(monitor, **options):
    return monitor.report(window="all", **options).results[0]


@pytest.mark.parametrize("keep", [False, True])
def test_a_folder_without_its_state_file_is_refused_and_left_untouched(site, tmp_path, keep):
    with site.open(defaults={"keep_events": keep}) as monitor:
        monitor.observe_many(scored(100))
    (site.folder / "state.sqlite").rename(tmp_path / "moved")
    before = site.contents()
    with pytest.raises(StreamevalError, match=r"state\.sqlite is missing"):
        site.open()
    assert site.contents() == before
    (tmp_path / "moved").rename(site.folder / "state.sqlite")
    assert everything(site.open()).events == 100


def test_a_backup_never_goes_over_the_files_of_another_state(site, tmp_path):
    site.fill("a")
    other = shutil.copytree(site.folder, tmp_path / "other")
    (other / "state.sqlite").unlink()
    assert "already exists" in run("backup", other, "--state-dir", site.folder).stderr


@pytest.mark.parametrize("replaced", [["state.sqlite"], ["state.sqlite", "acknowledged"]])
def test_files_that_an_older_state_file_does_not_know_are_not_deleted(site, replaced):
    site.fill("a")
    older = {name: (site.folder / name).read_bytes() for name in replaced}
    site.fill("b")
    for name, content in older.items():
        (site.folder / name).write_bytes(content)
    for _ in range(2):
        with site.open() as monitor:
            assert "an older file" in everything(monitor).hints[0].message
    assert (site.folder / "unknown" / site.files["b"].name).exists()


def test_nor_are_those_that_another_monitors_does_not_know(site, tmp_path):
    site.fill("a")
    (other := Site(tmp_path / "other")).fill("b", "c")
    shutil.copy(other.folder / "state.sqlite", site.folder)
    with site.open() as monitor:
        assert "events_lost" in failing(monitor)
    assert (site.folder / "unknown" / site.files["a"].name).exists()


@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"PAR1")])
def test_a_damaged_file_costs_only_its_own_events(site, tmp_path, damage):
    site.fill("a", "b", "c")
    name, sound = site.files["b"].name, site.files["b"].read_bytes()
    damage(site.files["b"])
    backup = run("backup", tmp_path / "copy", "--state-dir", site.folder)
    assert (backup.returncode, name in backup.stderr) == (0, True)
    assert len([*tmp_path.glob("copy/journal/*")]) == 2
    with site.open() as monitor:
        (check,) = (each for each in monitor.report().health if each.check == "events_lost")
        assert (check.level, name in check.message) == (1, True)
        assert {b.name: b.kept for b in monitor.batches()} == {"a": True, "b": False, "c": True}
        assert (everything(monitor).events, everything(monitor).complete) == (300, True)
        exact = everything(monitor, exact=True)
        assert (exact.events, exact.complete, name in exact.hints[0].message) == (200, False, True)
        exported = monitor.export(tmp_path / "rows.csv")
        assert (exported.rows, exported.complete) == (200, False)
        with pytest.raises(NotKept):
            monitor.undo("b")
        monitor.undo("a")
        rebuilt = everything(monitor)
        assert (rebuilt.events, rebuilt.complete) == (100, False)
        assert name in rebuilt.hints[0].message
        assert monitor.report(start="2026-03-03", end="2026-03-04").results[0].complete
    site.files["b"].write_bytes(sound)
    with site.open() as monitor:
        assert (everything(monitor).events, everything(monitor).complete) == (200, True)
        assert "events_lost" not in failing(monitor)


def test_damage_is_found_while_the_monitor_runs_and_is_news_for_a_week(site):
    site.fill("a", "b")
    with site.open() as monitor:
        flip(site.files["a"])
        site.clock.time += 120
        assert "events_lost" in failing(monitor)
        assert site.files["a"].with_suffix(".parquet.damaged").exists()
        site.clock.time += 8 * DAY
        assert "events_lost" not in failing(monitor)


def test_a_damaged_file_goes_alone_when_it_is_due(site):
    settings = {"defaults": {"keep_events": "10d"}}
    site.fill("a", "b", "c", **settings)
    flip(site.files["a"])
    with site.open(**settings) as monitor:
        for _ in range(15):
            site.clock.time += DAY / 2
            monitor.report()
        assert {*site.folder.glob("journal/*")} == {site.files["b"], site.files["c"]}
        assert (everything(monitor).events, everything(monitor).complete) == (300, True)
        monitor.undo("c")
        assert (everything(monitor).events, everything(monitor).complete) == (100, False)


def test_a_damaged_index_neither_stops_a_backup_nor_waits_for_a_merge(site, tmp_path, monkeypatch):
    monkeypatch.setattr(sealing, "RECENT", 10)
    with site.open() as monitor:
        monitor.observe_many({"id": n, "score": 0.5} for n in range(100))
    flip(next(site.folder.glob("journal/*.ids")), 5)
    backup = run("backup", tmp_path / "copy", "--state-dir", site.folder)
    assert (backup.returncode, ".ids is damaged" in backup.stderr) == (0, True)
    for folder in (site.folder, tmp_path / "copy"):
        with Site(folder).open() as monitor:
            assert monitor.observe_many({"id": n, "label": 1} for n in range(100)).joined == 100


def test_new_settings_do_not_cost_the_results_of_events_that_are_mostly_lost(site):
    site.fill("a", "b", "c")
    for batch in "ab":
        site.files[batch].unlink()
    with site.open(defaults={"threshold": 0.3}) as monitor:
        assert (everything(monitor).events, everything(monitor).complete) == (300, True)
        with pytest.raises(NotKept, match="is lost"):
            monitor.undo("c")
    assert site.files["c"].exists()


def test_an_undo_whose_events_were_lost_before_its_rebuild_leaves_partial_results(site):
    site.fill("good", "bad")
    monitor = site.open()
    monitor._engine.undo("bad", wait_seconds=0)
    monitor._store.close()  # as a kill does
    for file in site.files.values():
        file.unlink()
    for _ in range(2):
        with site.open() as monitor:
            result = everything(monitor)
            assert (result.events, result.complete) == (200, False)
            assert "kept events are lost, so an undo" in result.hints[0].message


def test_a_restored_state_says_from_when_events_may_be_missing(site, tmp_path, caplog):
    labels = [{"id": n, "label": n % 2} for n in range(250)]
    with site.open() as monitor:
        monitor.observe_many({"id": n, "score": n / 250} for n in range(250))
        assert run("backup", tmp_path / "copy", "--state-dir", site.folder).returncode == 0
        site.clock.time += HOUR
        monitor.observe_many(labels)
    site.folder, words = tmp_path / "copy", "from 2026-03-01T12:00:00Z to 2026-03-01T13:00:00Z"
    site.open().close()
    assert words in caplog.text
    site.clock.time += 2 * HOUR
    with site.open(defaults={"bins": 100}) as monitor:
        for result in (everything(monitor), everything(monitor, exact=True)):
            assert (result.complete, words in result.hints[0].message) == (False, True)
        assert monitor.report(window="1h").results[0].complete
        assert "events_lost" in failing(monitor)
        monitor.observe_many(labels)
        monitor.observe(model="newer", score=0.5)
        assert not everything(monitor, model="newer").complete
        assert (monitor.close_gap(), monitor.close_gap()) == (["default", "newer"], [])
        monitor.observe(model="newest", score=0.5)
        assert counts(monitor) == (125, 125, 0)
        assert all(result.complete for result in monitor.report().results)
        assert "events_lost" not in failing(monitor)


@pytest.mark.slow
def test_the_page_tells_of_a_restore_until_the_gap_is_closed(serve, tmp_path):
    first = serve()
    first.post(ndjson(scored(10)))
    run("backup", tmp_path / "copy", cwd=first.folder)
    restored = serve(command=("serve", "--state-dir", str(tmp_path / "copy")))
    assert "may be missing" in restored.http.get("/?model=default").text
    assert "'default'" in run("close-gap", "--url", restored.url).stderr
    assert restored.report(window="all")["results"][0]["complete"]


def test_a_filling_disk_raises_a_check_and_costs_no_event(site, monkeypatch):
    site.fill("a", "b")
    with site.open() as monitor:
        for free, fires in ((21, False), (19, True), (0, True), (21, True), (23, False)):
            monkeypatch.setattr(
                BlockFolder, "disk", lambda _, free=free: DiskSpace(10**8, free * 10**6)
            )
            site.clock.time += 120
            assert ("disk_space" in failing(monitor)) == fires
        assert everything(monitor, exact=True).events == 200


@pytest.mark.parametrize("timeout", [None, "30d"])
def test_the_limit_covers_the_ids_too_and_a_check_warns_first(site, monkeypatch, timeout):
    monkeypatch.setattr(sealing, "RECENT", 200)
    limit, chance, sizes = 400_000, random.Random(0), []
    settings = {"label_timeout": timeout} if timeout else {}
    ids = [str(UUID(int=chance.getrandbits(128))) for _ in range(15_000)]
    with site.open(limits={"journal_bytes": limit}, defaults=settings) as monitor:
        warned = False
        for start in range(0, len(ids), 300):
            monitor.observe_many({"id": id, "score": chance.random()} for id in ids[start:][:300])
            site.clock.time += 120
            checks = failing(monitor)
            assert warned or everything(monitor, exact=True).complete
            assert "journal_limit" in checks or not warned
            warned |= "journal_limit" in checks
            sizes.append(sum(path.stat().st_size for path in site.folder.glob("journal/*")))
        kept = everything(monitor, exact=True).events
        assert (600 if timeout else 4000) <= kept < len(ids) == everything(monitor).events
        assert timeout or max(sizes) <= limit
        joining = ids if timeout else ids[-kept:]
        assert monitor.observe_many({"id": id, "label": 1} for id in joining).joined == len(joining)
        monitor.observe_many(scored(2), batch="last")
        monitor.undo("last")
        assert counts(monitor) == (len(joining), 0, len(ids) - len(joining))


def test_events_that_expire_before_they_reach_the_limit_raise_no_check(tmp_path):
    def largest_size(site, limit):
        config = {"limits": {"journal_bytes": limit}, "defaults": {"keep_events": "10d"}}
        chance, sizes = random.Random(0), []
        with site.open(**config) as monitor:
            for _ in range(30):
                monitor.observe_many({"score": chance.random()} for _ in range(130))
                site.clock.time += DAY / 2
                assert "journal_limit" not in failing(monitor)
                sizes.append(sum(path.stat().st_size for path in site.folder.glob("journal/*")))
        return max(sizes)

    limit = round(largest_size(Site(tmp_path / "roomy"), 10**6) / 0.8)
    assert largest_size(Site(tmp_path / "tight"), limit) > 0.75 * limit


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """A folder on a real file system of 8 MB. It lies in a mount namespace, which servers enter."""
    (folder := tmp_path / "disk").mkdir()
    script = f"mount -t tmpfs -o size=8m tmpfs '{folder}' && echo mounted && exec cat"
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("no file system can be mounted here")
        enter = [program("nsenter"), "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        monkeypatch.setattr(programs, "STREAMEVAL", [*enter, *programs.STREAMEVAL])
        yield folder, Path(f"/proc/{holder.pid}/root{folder}")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_a_full_disk_refuses_posts_and_keeps_every_event(small_disk, serve, tmp_path, how):
    inside, disk = small_disk

    def fill_up():
        with (disk / "ballast").open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(4096))

    config = tmp_path / "config.yaml"
    config.write_text(f"state_dir: {inside}/state\nevaluate_every: 0.1s")
    server = serve(command=("serve", "--config", str(config)))
    for model in "abc":
        server.post(ndjson(scored(1000)), model=model).raise_for_status()
    server.stop()
    server.start().post(ndjson(scored(2)), model="d").raise_for_status()
    files = sorted(path.name for path in disk.glob("state/journal/*"))
    fill_up()
    assert server.post(ndjson(scored(100_000)), model="a").status_code == 503
    server.stop(getattr(signal, how))
    fill_up()
    assert run("backup", tmp_path / "early", "--config", config).returncode == 0
    fill_up()
    server.start()
    beside = run("backup", tmp_path / "beside", "--config", config)
    assert beside.returncode == 0 or "stop the monitor first" in beside.stderr
    results = server.report(window="all", exact=True)["results"]
    assert [(r["positives"], r["complete"]) for r in results] == [*[(500, True)] * 3, (1, True)]
    assert {*files} <= {path.name for path in disk.glob("state/journal/*")}
    assert server.post(ndjson(scored(100_000)), model="a").status_code == 503
    assert "The disk of the state is full" in server.http.get("/").text
    assert 'streameval_health{check="disk_space"} 1' in server.metrics()
    (disk / "ballast").unlink()
    server.post(ndjson(scored(2)), model="a").raise_for_status()
    assert run("backup", tmp_path / "copy", "--config", config).returncode == 0
    wait_for(lambda: "streameval_store_writable 1" in server.metrics())


def test_on_macos_a_sync_reaches_the_medium(site, monkeypatch):
    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, command: synced.append((os.fstat(fd), command)))
    site.fill("a")
    assert site.files["a"].stat().st_ino in [stat.st_ino for stat, how in synced if how == 51]
    with closing(Store(site.folder)) as store:
        assert store.run("PRAGMA fullfsync") == [(1,)]
