"""The race on one input: find the optimum, time taut, then search each peer's tolerances."""

import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from benchmarks.contestant import Contestant, Run, Solver, SolverFailed
from benchmarks.problem import Problem

CORES = os.cpu_count() or 1
TAUT = Solver("taut", "", lambda problem, tol, _: problem.estimator(tol).fit(problem.X, problem.y))
# Rung k of the ladder is a tolerance of 10^(-k/2).
LAST_RUNG = 28
COMPILING_SECONDS = 30


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def rung_of(tol: float) -> int:
    return round(-2 * math.log10(tol))


def settings(run: Run) -> str:
    tol = f", tol {run.tol:.0e}" if run.solver.has_tol else ""
    return run.solver.name + tol + (", 1 thread" if run.threads == 1 and run.solver.threaded else "")


class Race:
    """`limit` is the most seconds for one fit; after `budget` seconds of peers no further one starts.

    `favourite` is an earlier race's winner as (name, threads, rung). It says where to start, nothing more.
    """

    def __init__(
        self, problem: Problem, peers: list[Solver], limit: float, budget: float, favourite: Sequence = ()
    ) -> None:
        self.problem, self.peers, self.limit, self.budget = problem, peers, limit, budget
        self.favourite = favourite
        self.optimum = math.inf
        self.taut_runs: list[Run] = []
        self.peer_runs: list[Run] = []
        self.untried = list(peers)
        # If no peer arrives: a time in which one of them had not.
        self.lower_bound = 0.0

    def run(self, far: float = math.inf) -> None:
        """Peers are cut off once they are `far` times as slow as taut."""
        self._time_taut()
        if own := self.fastest(self.taut_runs):
            self.limit = min(self.limit, far * own.seconds + 0.01)
        elif self.peers:
            self._fit_reference()
        if math.isfinite(self.optimum):
            self._time_peers()

    def excess(self, run: Run) -> float:
        return run.objective / self.optimum - 1

    def fastest(self, runs: list[Run]) -> Run | None:
        """The fastest of the runs that count, given the optimum as now known."""
        valid = [run for run in runs if run.converged and self.excess(run) <= self.problem.accuracy]
        return min(valid, key=lambda run: run.seconds, default=None)

    @property
    def _time_to_beat(self) -> float:
        leader = self.fastest(self.peer_runs)
        return leader.seconds if leader else math.inf

    @property
    def _deadline(self) -> float:
        return min(1.6 * self._time_to_beat + 0.1, self.limit)

    @contextmanager
    def _enter(self, solver: Solver, threads: int) -> Iterator[Contestant]:
        with Contestant(solver, self.problem, threads) as contestant:
            try:
                yield contestant
            except SolverFailed as failure:
                log(f"    {solver.name}: {failure}")

    def _fit(self, contestant: Contestant, tol: float, deadline: float, runs: list[Run]) -> Run | None:
        if run := contestant.run(tol, deadline):
            self.optimum = min(self.optimum, run.objective)
            runs.append(run)
        return run

    def _repeat(self, contestant: Contestant, run: Run, runs: list[Run]) -> None:
        """Many more fits of a quick solver, one or two of a middling one, and none of a slow one."""
        count = max(min(int(0.2 / run.seconds), 50), min(int(3 / run.seconds), 2))
        for _ in range(count):
            self._fit(contestant, run.tol, self.limit, runs)

    def _time_taut(self) -> None:
        accuracy = self.problem.accuracy
        order, dtype = self.problem.storage
        with self._enter(replace(TAUT, order=order, dtype=dtype), CORES) as taut:
            # Only the full input compiles all that it needs.
            if not (first := self._fit(taut, accuracy, self.limit + COMPILING_SECONDS, self.taut_runs)):
                raise SolverFailed("cut off")
            if first.seconds < self.limit / 2 and (
                run := self._fit(taut, accuracy, self.limit, self.taut_runs)
            ):
                self._repeat(taut, run, self.taut_runs)
                if run.seconds < 3:
                    self._fit(taut, accuracy / 100, self.limit, [])
            best = min(self.taut_runs, key=lambda run: run.seconds)
            verdict = "" if best.converged else ", NOT CONVERGED"
            log(f"    taut: {duration(best.seconds)}, {best.passes} passes{verdict}")

    def _fit_reference(self) -> None:
        """Find the optimum without taut."""
        with self._enter(self.peers[0], self._thread_counts[0]) as peer:
            if not self._fit(peer, self.problem.accuracy / 100, 3 * self.limit, []):
                raise SolverFailed("the tight reference fit was cut off")

    @property
    def _thread_counts(self) -> list[int]:
        """The likely better first: threads seldom pay on small or sparse data."""
        return sorted({1, CORES}, reverse=not self.problem.is_sparse and self.problem.X.size > 100_000)

    def _time_peers(self) -> None:
        end = time.perf_counter() + self.budget
        first, *others = self._thread_counts
        entries = [(peer, first if peer.threaded else 1) for peer in self.peers]
        entries += [(peer, threads) for threads in others for peer in self.peers if peer.threaded]
        entries.sort(key=lambda entry: [entry[0].name, entry[1]] != list(self.favourite[:2]))
        while entries and time.perf_counter() < end:
            self._time_peer(*entries.pop(0))
            # A new leader tries the other thread count next. The favourite has tried both before.
            leader = self.fastest(self.peer_runs)
            if leader and leader.solver.name not in self.favourite:
                entries.sort(key=lambda entry: entry[0] is not leader.solver)

    def _time_peer(self, solver: Solver, threads: int) -> None:
        self.untried = [peer for peer in self.untried if peer is not solver]
        label = f"{solver.name}, threads={threads}"
        with self._enter(solver, threads) as peer:
            start, deadline = len(self.peer_runs), self._deadline
            self._climb(peer, self._first_rung(solver))
            if run := self.fastest(self.peer_runs[start:]):
                if run.seconds < 1.5 * self._time_to_beat:
                    self._repeat(peer, run, self.peer_runs)
                best = self.fastest(self.peer_runs[start:]) or run
                log(f"    {label}: {duration(best.seconds)} at tol {best.tol:.0e}")
            else:
                closest = min(map(self.excess, self.peer_runs[start:]), default=math.inf)
                log(f"    {label}: not there within {duration(deadline)}, closest {closest:.0e}")

    def _first_rung(self, solver: Solver) -> int:
        if run := self.fastest([run for run in self.peer_runs if run.solver is solver]):
            return rung_of(run.tol)
        return self.favourite[2] if solver.name in self.favourite else rung_of(solver.loosest_tol)

    def _climb(self, peer: Contestant, first_rung: int) -> None:
        """Tighten until the peer arrives or is cut off, then search for the loosest rung that is enough."""
        too_loose, tight_enough = rung_of(peer.solver.loosest_tol) - 1, LAST_RUNG + 1
        rung, step, previous_excess = first_rung, 1, math.inf
        while tight_enough - too_loose > 1:
            run = self._fit(peer, 10 ** (-rung / 2), self._deadline, self.peer_runs)
            # One cold or disturbed fit must not rule a quick solver out.
            if run and self._time_to_beat < run.seconds < 0.2:
                run = self._fit(peer, run.tol, self._deadline, self.peer_runs) or run
            if run is None:
                self.lower_bound = self.limit
            if not peer.solver.has_tol:
                return
            if run is None or self.excess(run) <= self.problem.accuracy:
                tight_enough = rung
            elif run.seconds > 1.25 * self._time_to_beat:
                return
            else:
                too_loose, excess = rung, min(self.excess(run), 1)
                # The excess falls at best with the square of the tolerance: a decade a rung.
                decades = math.ceil(math.log10(excess / self.problem.accuracy))
                step = max(decades, step + 1) if excess > 0.9 * previous_excess else decades
                previous_excess = excess
            if tight_enough > LAST_RUNG:
                rung = min(rung + step, LAST_RUNG)
            elif 0 <= first_rung - rung < 2:
                # A first rung that is enough came from an earlier race, and is seldom far off.
                rung -= 1
            else:
                rung = (too_loose + tight_enough) // 2
