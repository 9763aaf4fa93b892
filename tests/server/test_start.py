"""The first evaluation of a large state takes seconds, and events need not wait for it."""

import asyncio
from threading import Event

import httpx
import pytest

from streameval.errors import StoreUnavailable
from streameval.server.application import Application
from streameval.server.run import Service
from streameval.server.scheduler import Scheduler
from tests.monitor.rig import Rig


def test_events_are_taken_during_the_first_evaluation_and_a_scrape_waits_for_it(monkeypatch):
    engine, released = Rig().engine, Event()
    evaluation = engine.evaluation
    monkeypatch.setattr(engine, "evaluation", lambda **_: released.wait(30) and evaluation())
    scheduler = Scheduler(engine, lambda: engine.config, [])
    transport = httpx.ASGITransport(Application(engine, scheduler))

    async def use():
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
        scrape, given_up = (asyncio.create_task(client.get("/metrics")) for _ in range(2))
        assert (await client.get("/-/ready")).status_code == 200
        assert (await asyncio.wait_for(client.get("/api/v1/schema"), 20)).status_code == 200
        receipt = await client.post("/api/v1/events?model=credit", json={"score": 0.5})
        assert (receipt.json()["accepted"], scrape.done()) == (1, False)
        given_up.cancel()
        await asyncio.wait([given_up])
        released.set()
        assert 'model="credit"' in (await scrape).text

    scheduler.start()
    try:
        asyncio.run(use())
    finally:
        released.set()
        scheduler.stop()


def test_a_first_evaluation_that_fails_ends_the_start(monkeypatch):
    def fail(**_):
        raise StoreUnavailable("the disk has failed")

    engine = Rig(listen="127.0.0.1:0").engine
    monkeypatch.setattr(engine, "evaluation", fail)
    with pytest.raises(StoreUnavailable, match="the disk has failed"):
        Service(engine.config).start(engine)


def test_a_thread_that_cannot_start_ends_the_start(monkeypatch):
    def refuse():
        raise RuntimeError("can't start new thread")

    engine = Rig().engine
    scheduler = Scheduler(engine, lambda: engine.config, [])
    monkeypatch.setattr(scheduler._judging, "start", refuse)
    scheduler.start()
    assert isinstance(scheduler.started.exception(30), RuntimeError)
    scheduler.stop()
    assert not scheduler._maintain.is_alive()
