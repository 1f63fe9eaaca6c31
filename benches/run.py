"""Times knnrs beside its peers: `python benches/run.py [PATTERN ...]`.

A row runs if its name matches every pattern (a regular expression).
"""

import argparse
import importlib
import os
import pkgutil
import platform
import re
import sys
from pathlib import Path

# These would hold NumPy's and the peers' matrix products to an older instruction set.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

sys.path.append(str(Path(__file__).parents[1] / "examples"))  # For the public data.

import harness  # noqa: E402
import suites  # noqa: E402

import knnrs  # noqa: E402


def cpu_name():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = (re.search(rf"^{key}\s*: (.*)", text, re.M) for key in ("model name", "cpu family"))
    return ", family ".join(field[1] for field in fields if field) or platform.machine()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN")
    parser.add_argument("--list", action="store_true", help="print the rows' names and stop")
    arguments = parser.parse_args()
    modules = (f"suites.{module.name}" for module in pkgutil.iter_modules(suites.__path__))
    rows = [
        row
        for module in modules
        for row in importlib.import_module(module).rows()
        if all(re.search(pattern, row.name) for pattern in arguments.patterns)
    ]
    if not rows:
        parser.error("no row matches; see --list")
    if arguments.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    print(f"{cpu_name()}, {os.cpu_count()} cores, {knnrs.simd_level()}\n")
    print("| work | knnrs | fastest peer | ratio | target | others |\n" + "|---" * 6 + "|")
    missed = [row for row in rows if isinstance(row, harness.Row) and not harness.run(row)]
    missed += [row for row in rows if isinstance(row, harness.Report) and not row.show()]
    print(f"\n{len(rows) - len(missed)} of {len(rows)} targets met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
