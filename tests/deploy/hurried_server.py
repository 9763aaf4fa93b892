"""`streameval serve` on a clock that runs so many times as fast."""

import sys
import time

from streameval.cli import main
from streameval.monitor.engine import Engine

if __name__ == "__main__":
    speed, began = float(sys.argv.pop(1)), time.time()
    Engine.now = lambda _: round(1e6 * (began + speed * (time.time() - began)))
    main()
