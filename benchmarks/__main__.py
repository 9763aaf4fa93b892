import argparse
import os
import platform
from importlib import import_module

PARTS = (
    "library",
    "accuracy",
    "classes",
    "ingest",
    "ids",
    "rebuild",
    "files",
    "crowd",
    "features",
    "causes",
    "verdicts",
    "vintages",
    "early_warning",
    "volume",
    "incidents",
    "teams",
)

parser = argparse.ArgumentParser(description="Run on an idle machine.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"quick, or of {', '.join(PARTS)}")
chosen = parser.parse_args().parts or PARTS
if unknown := set(chosen) - {"quick", *PARTS}:
    parser.error(f"there is no part {unknown.pop()}")

print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in chosen:
    print(f"\n{name}")
    for line in import_module(f"benchmarks.{name}").run():
        print(f"  {line}", flush=True)
