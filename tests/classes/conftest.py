from tests.cli.conftest import cli
from tests.views.conftest import browser

__all__ = ["browser", "cli"]
