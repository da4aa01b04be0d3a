"""The proof that comes with every fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """How far a model can be from the optimum.

    Attributes:
        objective: P at the returned coefficients.
        gap: an upper bound on (P − P*) / P, from a feasible dual point. 1 where no bound is known.
        converged: whether `gap <= tol`.
    """

    objective: float
    gap: float
    converged: bool
