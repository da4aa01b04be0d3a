"""A solver, and the process in which it is timed."""

import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.problem import Order, Problem

# A first fit in a process meets fresh pages and starts thread pools, which must not rule a quick solver out.
COLD_SECONDS = 0.1
WARM_UP_SECONDS = 120


@dataclass(frozen=True)
class Solver:
    """`fit(problem, tol, threads)` returns a model with `coef_` and `intercept_`."""

    package: str
    method: str
    fit: Callable[[Problem, float, int], Any]
    order: Order = "C"
    dtype: str = "float64"
    has_tol: bool = True
    loosest_tol: float = 1.0
    threaded: bool = True
    # Compiles for seconds in every process, so it is warmed up before the fork.
    compiles: bool = False

    @property
    def name(self) -> str:
        return f"{self.package} {self.method}".strip()

    def warm_up(self, problem: Problem, threads: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            self.fit(problem.miniature().arranged(self.order, self.dtype), 1e-3, threads)


@dataclass(frozen=True)
class Run:
    """One fit. `passes` and `converged` are taut's own account."""

    solver: Solver
    tol: float
    threads: int
    seconds: float
    objective: float
    passes: int | None
    converged: bool


class SolverFailed(Exception):
    """The solver raised an error or crashed."""


class Contestant:
    """Runs one solver in a forked process, so that its thread pools, crashes and hangs affect no other."""

    def __init__(self, solver: Solver, problem: Problem, threads: int) -> None:
        self.solver, self.problem, self.threads = solver, problem, threads
        self._arranged = problem.arranged(solver.order, solver.dtype)
        self._process: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, tol: float, deadline: float) -> Run | None:
        """Time one fit; None if it was cut off after `deadline` seconds."""
        if self._process is None:
            self._start()
            deadline += COLD_SECONDS
        self._pipe.send(tol)
        if not self._pipe.poll(deadline):
            self._stop()
            return None
        seconds = self._receive()
        return Run(self.solver, tol, self.threads, seconds, *self._receive())

    def _start(self) -> None:
        if self.solver.compiles:
            self.solver.warm_up(self.problem, self.threads)
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=self._serve, args=(far_end,))
        self._process.start()
        far_end.close()
        if not self._pipe.poll(WARM_UP_SECONDS):
            raise SolverFailed("hung while warming up")
        self._receive()

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def _receive(self) -> Any:
        try:
            message = self._pipe.recv()
        except (EOFError, ConnectionResetError):
            raise SolverFailed("crashed") from None
        if isinstance(message, SolverFailed):
            raise message
        return message

    def _serve(self, pipe: Connection) -> None:
        self._pipe.close()
        # Peers print from compiled code, and loose tolerances make them warn.
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        warnings.simplefilter("ignore")
        is_taut = self.solver.package == "taut"
        try:
            self.solver.warm_up(self.problem, self.threads)
            pools = ThreadpoolController()
            if self.threads == 1:
                pools.limit(limits=1)
            elif not is_taut:
                # SciPy's BLAS threads spin against NumPy's, which can make L-BFGS ten times slower.
                paths = [pool["filepath"] for pool in pools.info() if "scipy.libs" in pool["filepath"]]
                pools.select(filepath=paths).limit(limits=1)
            pipe.send("ready")
            while True:
                tol = pipe.recv()
                start = time.perf_counter()
                model = self.solver.fit(self._arranged, tol, self.threads)
                pipe.send(time.perf_counter() - start)
                # BLAS threads woken by the judge would spin through the next fit.
                with pools.limit(limits=1, user_api="blas"):
                    objective = np.nan_to_num(self.problem.objective(model), nan=np.inf, posinf=np.inf)
                passes = getattr(model, "n_passes_", None) if is_taut else None
                pipe.send((float(objective), passes, not is_taut or self.problem.is_certified(model)))
        except Exception as error:
            pipe.send(SolverFailed(f"{type(error).__name__}: {error}"))
