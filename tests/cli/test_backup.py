from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.programs import run
from tests.server.asking import counts, files, ndjson, refusal


def hundred(number):
    return ndjson({"id": f"{number}-{n}", "score": n, "label": n % 2} for n in range(100))


@pytest.mark.slow
def test_a_backup_under_load_holds_whole_commits_and_can_be_served(serve, tmp_path):
    server, copy, sent = serve(), tmp_path / "backups" / "monday", 1
    server.post(hundred(0))
    with ThreadPoolExecutor(1) as pool:
        backup = pool.submit(run, "backup", copy, cwd=server.folder)
        while not backup.done():
            server.post(hundred(sent)).raise_for_status()
            sent += 1
    assert backup.result().returncode == 0
    assert {path.name for path in copy.iterdir()} == {"state.sqlite", "journal"}

    before = files(copy)
    assert "already exists" in refusal(run("backup", copy, "--config", server.config))
    assert files(copy) == before

    restored = serve(command=("serve", "--state-dir", str(copy)))
    commits, rest = divmod(sum(counts(restored)), 100)
    assert commits > 0
    assert rest == 0
    assert restored.post(hundred(commits - 1)).json()["duplicates"] == 100
    assert restored.post(hundred(commits)).json()["accepted"] == 100


def test_a_missing_or_foreign_state_makes_no_backup(tmp_path):
    assert "no state in" in refusal(run("backup", "copy", cwd=tmp_path))
    (tmp_path / "state.sqlite").write_text("x" * 5000)
    assert "not streameval's" in refusal(run("backup", "copy", "--state-dir", ".", cwd=tmp_path))
    assert not (tmp_path / "copy").exists()
