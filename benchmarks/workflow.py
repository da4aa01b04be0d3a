"""Time the work around a fit against pandas and scikit-learn: `python -m benchmarks.workflow`.

The whole job runs as a new process on each side, from the file to a test score on the same rows. The peer
tries 7 penalties, fewer than taut does. Times are the best of `--repeats`, after a run that fills the caches.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import taut
from benchmarks.data import Source
from benchmarks.race import duration, log
from benchmarks.report import environment, table
from benchmarks.script import prepared, read
from taut.evaluation import Layout, hold_out

# Each table's target, the score to compare, and the ratio to reach.
JOBS = {"adult": ("income", "auc", 2), "diamonds": ("price", "rmse", 2), "flights": ("arr_delay", "rmse", 3)}
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def process(*arguments: Any, repeats: int) -> tuple[float, str]:
    """The least seconds that Python takes with these arguments, and what it prints."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        ended = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times), ended.stdout.decode()


def peak_megabytes(*arguments: Any) -> float:
    peak = int(process("-c", _MEASURED, sys.executable, *arguments, repeats=1)[1].split()[-1])
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def line(work: str, ours: float, theirs: float, target: int, note: str = "") -> list[str]:
    return [work, duration(ours), duration(theirs), f"{theirs / ours:.1f}", str(target), note]


def whole_job(name: str, options: argparse.Namespace, scratch: Path) -> list[str]:
    target, metric, goal = JOBS[name]
    y = read(path := options.data / f"{name}.csv.gz", target)[1]
    codes = np.unique(y, return_inverse=True)[1] if metric == "auc" else None
    np.save(test_rows := scratch / "test.npy", hold_out(len(y), codes, Layout(), 0)[1])
    command = ("-m", "taut", "fit", path, "--target", target, "--json")
    peak = peak_megabytes(*command)
    ours, printed = process(*command, repeats=options.repeats)
    theirs, score = process("-m", "benchmarks.script", path, target, test_rows, repeats=options.repeats)
    own = json.loads(printed)["test"][metric]["value"]
    note = f"{metric} {own:.5g} against {float(score):.5g}; {peak:.0f} MB"
    return line(f"`taut fit` on {name}", ours, theirs, goal, note)


def predictions(options: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    """With a logistic model of adult."""

    def race(work: str, ours: Any, theirs: Any, goal: int, calls: int) -> list[str]:
        seconds = (min(timeit.repeat(f, number=calls, repeat=options.repeats + 1)) for f in (ours, theirs))
        return line(work, *(total / calls for total in seconds), goal)

    X, y = read(options.data / "adult.csv.gz", "income")
    numbers = X.select_dtypes("number").apply(lambda column: column / column.std()).to_numpy()
    ours, theirs = taut.LinearClassifier().fit(numbers, y), LogisticRegression().fit(numbers, y)
    one = numbers[:1]
    yield race("one row, an array", lambda: ours.model_.predict(one), lambda: theirs.predict(one), 10, 1000)

    model, pipeline = (
        taut.fit(X, y, alpha=1e-4).model,
        prepared(X, LogisticRegression(max_iter=500)).fit(X, y),
    )
    row, many = X.iloc[0].to_dict(), X.sample(1_000_000, replace=True, random_state=0)
    yield race(
        "one row, a dict", lambda: model.predict(row), lambda: pipeline.predict(pd.DataFrame([row])), 20, 50
    )
    yield race("a million-row frame", lambda: model.predict(many), lambda: pipeline.predict(many), 3, 1)

    model.save(saved := os.fspath(scratch / "model.taut"))
    joblib.dump(pipeline, pickled := os.fspath(scratch / "model.joblib"))
    programs = (
        f"import taut; taut.load({saved!r}).predict({row})",
        f"import joblib, pandas; joblib.load({pickled!r}).predict(pandas.DataFrame([{row}]))",
    )
    seconds = (process("-c", program, repeats=options.repeats + 1)[0] for program in programs)
    yield line("a new process that loads a model and scores a row", *seconds, 4)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.workflow", description=__doc__)
    parser.add_argument("--data", metavar="DIR", type=Path, default=Source.directory, help="the real data")
    parser.add_argument("--only", metavar="PATTERN", default="", help="for adult, diamonds, flights, predict")
    parser.add_argument("--repeats", type=int, default=3)
    options, lines = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(re.compile(options.only).search, [*JOBS, "predict"]):
            log(name)
            arguments = options, Path(scratch)
            lines += [whole_job(name, *arguments)] if name in JOBS else predictions(*arguments)
    header = ["work", "taut", "peer", "ratio", "target", "test scores; taut's peak memory"]
    print(environment(["pandas", "polars", "sklearn"]), table(header, lines), sep="\n\n")


if __name__ == "__main__":
    main()
