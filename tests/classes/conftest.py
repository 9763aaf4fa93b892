from tests.cli.conftest import cli
from tests.render.conftest import browser

__all__ = ["browser", "cli"]
