from streameval.cli.options import Listen


def demo(listen: Listen = None) -> None:
    """Watch a live model degrade, raise an alert and recover. Leaves nothing behind."""
    import time
    from contextlib import closing

    from streameval.cli.output import say, start_logging
    from streameval.config import parse
    from streameval.demo import SETTINGS, Demo
    from streameval.monitor.engine import Engine
    from streameval.server.run import Service
    from streameval.storage.store import Store

    settings = parse(SETTINGS | ({"listen": listen} if listen else {}))
    service = Service(settings)
    start_logging()
    say("A river model is scoring loan applications, and streameval is watching it.", "bold")
    say(f"  The page:    {service.url}/")
    say(f"  The gauges:  curl -s {service.url}/metrics | grep ^streameval_ks")
    say(f"  The table:   streameval report --url {service.url}")
    say("Ctrl-C stops it.")
    with closing(Engine(settings, Store("memory"), time.time)) as engine:
        service.run(engine, lambda: settings, [Demo(say)])
