"""The peak memory that a fit adds, read from Linux's /proc, and start-up times, each beside its limit."""

import argparse
import ctypes
import math
import multiprocessing
import re
import subprocess
import sys
import sysconfig
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.data import Source
from benchmarks.problem import Order, Problem, sparse_regression
from benchmarks.race import duration, log
from benchmarks.report import environment, table

ROWS, COLUMNS = 1_000_000, 50
# Each problem with its limit, as a share of X. Kinked losses and L1 may also keep a few numbers a row.
PROBLEMS: dict[str, tuple[float, Callable[[Source], Problem]]] = {
    "logistic": (0.25, lambda s: Problem(*s.classes(ROWS, COLUMNS), "logistic")),
    "huber": (0.25, lambda s: Problem(*s.regression(ROWS, COLUMNS, outliers=0.1), "huber")),
    "least squares": (0.25, lambda s: Problem(*s.regression(ROWS, COLUMNS), "squared", alpha=0.0)),
    "softmax, 10 classes": (0.25, lambda s: Problem(*s.classes(ROWS, COLUMNS, 10), "logistic")),
    "hinge": (1, lambda s: Problem(*s.classes(ROWS, COLUMNS), "hinge")),
    "absolute": (1, lambda s: Problem(*s.regression(ROWS, COLUMNS, outliers=0.1), "absolute", alpha=0.0)),
    "lasso": (1, lambda s: sparse_regression(*s.regression(ROWS, COLUMNS, every=5), 0.01)),
    "hinge, sparse text": (1, lambda s: Problem(*s.text(100_000, 100_000), "hinge")),
    "L1 logistic, sparse text": (1, lambda s: Problem(*s.text(100_000, 100_000), "logistic", l1_ratio=1.0)),
}
LAYOUTS: dict[str, tuple[Order, str]] = {
    "by rows": ("C", "float64"),
    "by columns": ("F", "float64"),
    "float32": ("C", "float32"),
}
START_UP_LIMIT = 2
COMMANDS = {
    "import numpy": [sys.executable, "-c", "import numpy"],
    "import taut": [sys.executable, "-c", "import taut"],
    "taut --help": [str(Path(sysconfig.get_path("scripts")) / "taut"), "--help"],
}


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def added_memory(problem: Problem) -> float:
    """The rise of the resident set's peak during a fit, as a share of X. Needs a fresh process."""
    # The first fit loads libraries and compiled code, whose size does not depend on X.
    problem.estimator().fit(problem.X, problem.y)
    # Memory that it freed must go back to the system, or the second fit would reuse it unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    problem.estimator().fit(problem.X, problem.y)
    X = problem.X
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if problem.is_sparse else X.nbytes
    return (_status_bytes("VmHWM") - before) / size


def memory_cell(problem: Problem, limit: float) -> str:
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            share = pool.submit(added_memory, problem).result()
    except Exception as error:
        log(f"    {type(error).__name__}: {error}")
        return "FAILED"
    return f"{share:.1%}" + " OVER" * (share > limit)


def memory_table(source: Source, pattern: str) -> str:
    lines = []
    for name, (limit, make) in PROBLEMS.items():
        if re.search(pattern, name, re.IGNORECASE):
            problem = make(source)
            cells = [memory_cell(problem.arranged(*layout), limit) for layout in LAYOUTS.values()]
            lines.append([name, problem.shape, *cells, f"{limit:.0%}"])
            log(" | ".join(lines[-1]))
    return table(["memory added, as a share of X", "shape", *LAYOUTS, "limit"], lines)


def start_up_seconds(command: list[str]) -> float:
    """The best of several starts; NaN if the command fails."""
    start = partial(subprocess.run, command, check=True, capture_output=True)
    try:
        return min(timeit.repeat(start, number=1, repeat=7))
    except (OSError, subprocess.CalledProcessError) as error:
        log(f"    {error}")
        return math.nan


def start_up_table() -> str:
    times = {name: start_up_seconds(command) for name, command in COMMANDS.items()}
    lines = []
    for name, seconds in times.items():
        ratio = seconds / times["import numpy"]
        cells = [duration(seconds), f"{ratio:.2f}" + " OVER" * (ratio > START_UP_LIMIT)]
        lines.append([f"`{name}`", *(["FAILED", ""] if math.isnan(seconds) else cells)])
    return table(["start-up", "time", f"ratio to NumPy (limit {START_UP_LIMIT})"], lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.footprint", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="regular expression for problems")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the rows to use")
    options = parser.parse_args()
    print(environment(), end="\n\n")
    print(memory_table(Source(scale=options.scale), options.only), end="\n\n", flush=True)
    print(start_up_table())


if __name__ == "__main__":
    main()
