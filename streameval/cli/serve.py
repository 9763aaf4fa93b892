from streameval.cli.options import ConfigFile, Listen, StateDir


def serve(config: ConfigFile = None, listen: Listen = None, state_dir: StateDir = None) -> None:
    """Run the monitor. SIGHUP reloads its configuration."""
    import time
    from contextlib import closing
    from functools import partial

    from streameval.cli.output import start_logging
    from streameval.config import load
    from streameval.monitor import state_file
    from streameval.monitor.engine import Engine
    from streameval.monitor.store import Store
    from streameval.server.run import Service

    read = partial(load, config, listen=listen, state_dir=state_dir and state_dir.absolute())
    settings = read()
    start_logging()
    service = Service(settings)
    with closing(Engine(settings, Store(settings.state_dir), time.time)) as engine:
        state_file.announce(settings.state_dir, service.url)
        service.run(engine, read)
