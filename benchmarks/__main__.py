"""Race taut against its peers and print the results as Markdown. Progress goes to standard error."""

import argparse
import json
import math
import re
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from benchmarks.catalog import SUITES
from benchmarks.data import Source
from benchmarks.race import Race, log, rung_of
from benchmarks.report import Result, environment, results_table

FAVOURITES = Path(__file__).with_name("favourites.json")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--suite", choices=list(SUITES), nargs="+", default=["smooth", "nonsmooth"], help="the rows to race")
    add("--only", metavar="PATTERN", default="", help="regular expression for row titles and input names")
    add("--peers", metavar="PATTERN", default="", help="regular expression for peers and their solvers")
    add("--no-peers", action="store_true", help="time taut alone")
    add("--remember", action="store_true", help="note each winner, to start later races with it")
    add("--list", action="store_true", help="name the inputs and stop")
    add("--data", metavar="DIR", type=Path, default=Source.directory, help="where the real data is")
    add("--seed", type=int, default=0, help="of the generated data")
    add("--scale", type=float, default=1.0, help="share of each input's rows to use")
    add("--limit", type=float, default=90, help="most seconds for one fit")
    add("--budget", type=float, default=5, help="seconds per input after which no further peer starts")
    add("--far", type=float, default=math.inf, help="cut a peer off at this multiple of taut's time")
    add("--plot", metavar="FILE", type=Path, help="draw the ratios")
    return parser.parse_args()


@cache
def is_installed(package: str) -> bool:
    if not (found := find_spec(package) is not None):
        log(f"    {package} is not installed: skipped")
    return found


def remember(favourites: dict[str, list]) -> None:
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in favourites.items())
    draft = FAVOURITES.with_suffix(".tmp")
    draft.write_text(f"{{\n{lines}\n}}\n")
    draft.replace(FAVOURITES)


def main() -> None:
    options = parse_arguments()
    source = Source(options.data, options.seed, options.scale)
    inputs = [
        (row, name)
        for suite in options.suite
        for row in SUITES[suite]
        for name in row.inputs
        if any(re.search(options.only, text, re.IGNORECASE) for text in (row.title, name))
    ]
    if not inputs:
        raise SystemExit(f"No input matches {options.only!r}; see --list.")
    if options.list:
        print("\n".join(f"{row.title}: {name}" for row, name in inputs))
        return

    results, packages, favourites = [], set(), json.loads(FAVOURITES.read_text())
    for row, name in inputs:
        try:
            problem = row.inputs[name](source)
        except FileNotFoundError:
            log(f"{name}: skipped, its file is not in {source.directory}")
            continue
        log(f"{name}: {problem.shape}")
        peers = [] if options.no_peers else row.peers(problem)
        peers = [
            p for p in peers if re.search(options.peers, p.name, re.IGNORECASE) and is_installed(p.package)
        ]
        packages |= {peer.package for peer in peers}
        race = Race(problem, peers, options.limit, options.budget, favourites.get(name, ()))
        race.run(options.far)
        with_intercept = None
        if not problem.fit_intercept and row not in SUITES["corners"]:
            with_intercept = Race(replace(problem, fit_intercept=True), [], options.limit, options.budget)
            with_intercept.run()
        results.append(Result.of(row, name, race, with_intercept))
        log("  = " + " | ".join(results[-1].lines[0]))
        if options.remember and (winner := race.fastest(race.peer_runs)):
            favourites[name] = [winner.solver.name, winner.threads, rung_of(winner.tol)]
            remember(favourites)

    print(environment(packages), results_table(results), sep="\n\n")
    if options.plot:
        from benchmarks.plot import draw

        draw(results, options.plot)


if __name__ == "__main__":
    main()
