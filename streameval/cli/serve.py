from streameval.cli.options import ConfigFile, Listen, StateDir


def serve(config: ConfigFile = None, listen: Listen = None, state_dir: StateDir = None) -> None:
    """Run the monitor. SIGHUP reloads its configuration."""
    import signal

    # These wait until the service can act on them; by default either would kill a start-up.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGHUP, signal.SIGTERM))

    import time
    from contextlib import closing
    from functools import partial

    from streameval import sources
    from streameval.cli.output import start_logging
    from streameval.config import load
    from streameval.config.load import DEFAULT_FILE
    from streameval.monitor.engine import Engine
    from streameval.server.run import Service
    from streameval.storage import state_file
    from streameval.storage.store import Store

    # Settled now, so that a reload never takes a file that has gone for the defaults.
    config = config or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    read = partial(load, config, listen=listen, state_dir=state_dir and state_dir.absolute())
    settings = read()
    start_logging()
    feeds = sources.build(settings)
    service = Service(settings)
    with closing(Engine(settings, Store(settings.state_dir), time.time)) as engine:
        state_file.announce(settings.state_dir, service.url)
        service.run(engine, read, feeds)
