"""Results as Markdown."""

import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import Self

from threadpoolctl import threadpool_info

from benchmarks.race import CORES, Race, duration, settings
from benchmarks.row import Row


def table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in [header, ["---"] * len(header), *lines])


def environment(packages: Iterable[str] = ()) -> str:
    """The hardware, the BLAS kernels and the versions of these importable packages."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = sorted(
        {f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})" for pool in pools}
    )
    providers = packages_distributions()
    names = {"taut", "numpy", "scipy", "numba"} | {providers[package][0] for package in packages}
    versions = ", ".join(f"{name} {version(name)}" for name in sorted(names))
    system = f"{cpu}, {CORES} cores, {platform.system()}, Python {platform.python_version()}"
    return f"{system}. BLAS: {', '.join(blas)}.\n{versions}."


@dataclass(frozen=True)
class Result:
    """One input's race and, for a hinge, taut's own run with the intercept."""

    row: Row
    lines: list[list[str]]
    ratio: float | None

    @classmethod
    def of(cls, row: Row, name: str, race: Race, with_intercept: Race | None) -> Self:
        taut, peer = race.fastest(race.taut_runs), race.fastest(race.peer_runs)
        if peer:
            seconds, bound, winner = peer.seconds, "", settings(peer)
        else:
            seconds, bound = race.lower_bound, "> "
            winner = "none arrived" if race.peers else ""
        ratio = seconds / taut.seconds if taut and seconds else None
        tried = f"{len(race.peers) - len(race.untried)} of {len(race.peers)}" if race.peers else ""
        theirs = [winner, tried, bound + duration(seconds) if seconds else ""]
        lines = [
            [name, race.problem.shape, *_taut_cells(race), *theirs, f"{bound}{ratio:.1f}" if ratio else ""]
        ]
        if with_intercept:
            run = with_intercept.fastest(with_intercept.taut_runs)
            cost = f"{run.seconds / taut.seconds:.2f} of the time without; limit 1.5" if run and taut else ""
            lines.append(["with an intercept", cost, *_taut_cells(with_intercept), "", "", "", ""])
        return cls(row, lines, ratio)


def _taut_cells(race: Race) -> list[str]:
    if run := race.fastest(race.taut_runs):
        return [duration(run.seconds), "" if run.passes is None else str(run.passes)]
    if not race.taut_runs:
        return ["FAILED or cut off", ""]
    last = race.taut_runs[-1]
    fault = f"{race.excess(last):.0e} above the optimum" if last.converged else "not converged"
    return [f"FAILED: {fault}", str(last.passes)]


def _summary(row: Row, ratios: list[float]) -> str:
    figures = f"geometric mean {geometric_mean(ratios):.1f}, minimum {min(ratios):.1f}, " if ratios else ""
    return f"**{figures}target {row.target}**"


def results_table(results: list[Result]) -> str:
    """Each row of targets heads its inputs."""
    header = ["input", "shape", "taut", "passes", "fastest peer", "solvers tried", "its time", "ratio"]
    lines = []
    for row, group in groupby(results, key=lambda result: result.row):
        members = list(group)
        ratios = [result.ratio for result in members if result.ratio]
        count = f"{len(ratios)} of {len(row.inputs)} inputs"
        lines.append([f"**{row.title}**", count, "", "", "", "", "", _summary(row, ratios)])
        lines += [line for result in members for line in result.lines]
    return table(header, lines)
