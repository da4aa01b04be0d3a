"""Everything that a user can ask of a fit, checked in one place."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.errors import UsageError
from taut.training.catalog import LOSSES

if TYPE_CHECKING:
    from taut.solvers.textbook import Method

MULTICLASS = ("joint", "ovr", "ovo")
CLASS_SCORES = ("auc", "accuracy", "log_loss")
VALUE_SCORES = ("rmse", "mae", "r2")
_LOSSES_WANTED = f"one of {', '.join(LOSSES)}, zero_one, or an object with value(y, z) and derivative(y, z)"


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters, with the same names and meanings.

    `standardize` may also be one flag a column, since a table scales only its numbers.
    `cv` is a count of folds, "loo", or a list of (training rows, held-out rows).
    `loss` is a name or a user's own loss, which is for regression unless it has `classifies = True`.
    """

    loss: Any
    alpha: Any = None
    l1_ratio: float = 0.0
    beta: float = 1.0
    quantile: float = 0.5
    multiclass: str = "joint"
    class_weight: Mapping[Any, float] | str | None = None
    fit_intercept: bool = True
    standardize: bool | np.ndarray = False
    penalty_factor: Sequence[float] | np.ndarray | None = None
    max_norm: float | None = None
    tol: float = 1e-6
    max_passes: int = 10_000
    cv: int | str | Sequence[tuple[np.ndarray, np.ndarray]] = 5
    scoring: str | None = None
    alpha_rule: str = "best"
    random_state: int | None = 0
    n_jobs: int | None = None
    solver: Any = "auto"
    verbose: int = False

    @property
    def classifies(self) -> bool:
        if not isinstance(self.loss, str):
            return bool(getattr(self.loss, "classifies", False))
        return self.loss == "zero_one" or LOSSES[self.loss].classifies

    @property
    def stepwise(self) -> bool:
        """Whether a textbook method does the fitting."""
        return self.solver != "auto" or not isinstance(self.loss, str)

    def method(self) -> "Method":
        """The textbook method. For a user's own loss, "auto" is Newton's."""
        from taut.solvers.textbook import BY_NAME, Method, Newton

        if isinstance(self.solver, Method):
            return self.solver
        name = self.solver.lower() if isinstance(self.solver, str) else None
        self._require(
            "solver",
            name in ("auto", *BY_NAME),
            f"auto, {', '.join(BY_NAME)}, or one such as taut.solvers.SGD()",
        )
        return Newton() if name == "auto" else BY_NAME[name]()  # type: ignore[index]

    @property
    def tunes(self) -> bool:
        return not (self.alpha is None or _is_number(self.alpha))

    def __post_init__(self) -> None:
        self._require("loss", _is_loss(self.loss), _LOSSES_WANTED)
        self._require("alpha", _is_alpha(self.alpha), "a number from 0 up, a list of such, 'auto' or None")
        self._require("l1_ratio", _is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1, "from 0 to 1")
        self._require("beta", _is_number(self.beta) and self.beta > 0, "a positive number")
        self._require("quantile", _is_number(self.quantile) and 0 < self.quantile < 1, "between 0 and 1")
        self._require("multiclass", self.multiclass in MULTICLASS, "one of " + ", ".join(MULTICLASS))
        self._require("fit_intercept", isinstance(self.fit_intercept, bool | np.bool_), "True or False")
        self._require(
            "standardize", isinstance(self.standardize, bool | np.bool_ | np.ndarray), "True or False"
        )
        self._require("tol", _is_number(self.tol) and 0 <= self.tol < 1, "from 0 to below 1")
        self._require(
            "max_passes", _is_whole(self.max_passes) and self.max_passes >= 1, "a whole number from 1 up"
        )
        self._require(
            "cv", _is_cv(self.cv), "a number of folds from 2 up, 'loo', a splitter or a list of splits"
        )
        self._require("verbose", isinstance(self.verbose, int | np.bool_), "True or False")
        self._require("alpha_rule", self.alpha_rule in ("best", "1se"), "'best' or '1se'")
        seed, jobs, radius, weights = self.random_state, self.n_jobs, self.max_norm, self.class_weight
        self._require(
            "random_state", seed is None or (_is_whole(seed) and seed >= 0), "a whole number from 0 up"
        )
        self._require(
            "n_jobs", jobs is None or (_is_whole(jobs) and jobs != 0), "a number of threads, or -1 for all"
        )
        self._require(
            "max_norm", radius is None or (_is_number(radius) and radius > 0), "a positive number or None"
        )
        if weights is not None:
            self._require("class_weight", self.classifies, "None for regression")
            self._require(
                "class_weight", _is_class_weight(weights), "'balanced', or a dict of weights from 0 up"
            )
        if self.scoring is not None:
            scores = ("loss", *(CLASS_SCORES if self.classifies else VALUE_SCORES))
            self._require("scoring", self.scoring in scores, "one of " + ", ".join(scores))
        self._refuse_meaningless()
        if self.stepwise or self.loss == "zero_one":
            self._refuse_unsuited()

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise UsageError(f"{name} must be {wanted}, but it is {getattr(self, name)!r}.")

    def _refuse_meaningless(self) -> None:
        if self.max_norm is not None and self.l1_ratio > 0:
            raise UsageError(
                "max_norm cannot be combined with an L1 penalty. Set l1_ratio=0 or max_norm=None."
            )
        if self.scoring == "log_loss" and (self.loss != "logistic" or self.multiclass == "ovo"):
            raise UsageError(
                "scoring='log_loss' needs probabilities: use loss 'logistic', not 'ovo', or score by 'auc'."
            )
        if self.loss == "hard_margin":
            given = [
                name for name in ("alpha", "penalty_factor", "max_norm") if getattr(self, name) is not None
            ]
            if given := given + ["l1_ratio"] * bool(self.l1_ratio):
                raise UsageError(
                    f"loss 'hard_margin' has no penalty, so {given[0]} has no meaning for it. "
                    "Leave it out, or use loss 'hinge'."
                )

    def _refuse_unsuited(self) -> None:
        method = self.method()
        if self.loss == "zero_one" and method.derivatives:
            raise UsageError(
                "loss 'zero_one' has no gradient to follow. Use the solver 'annealing' or 'genetic'."
            )
        if self.loss == "hard_margin" or self.max_norm is not None:
            raise UsageError(
                f"{type(method).__name__} cannot keep to a constraint such as 'hard_margin' or max_norm. "
                "Use solver='auto' with a built-in loss, or a penalty (alpha) instead."
            )
        if self.tunes and not isinstance(self.loss, str):
            raise UsageError("With your own loss, give alpha a number, or choose it with GridSearchCV.")


def _is_loss(loss: Any) -> bool:
    if isinstance(loss, str):
        return loss in LOSSES or loss == "zero_one"
    return not isinstance(loss, type) and (hasattr(loss, "value") or hasattr(loss, "given"))


def _is_number(value: Any) -> bool:
    return (type(value) in (float, int) and math.isfinite(value)) or (
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    )


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_alpha(alpha: Any) -> bool:
    if isinstance(alpha, str):
        return alpha == "auto"
    if isinstance(alpha, list | tuple) or (isinstance(alpha, np.ndarray) and alpha.ndim == 1):
        return len(alpha) > 0 and all(_is_number(value) and value >= 0 for value in alpha)
    return alpha is None or (_is_number(alpha) and alpha >= 0)


def _is_cv(cv: Any) -> bool:
    return (
        cv >= 2
        if _is_whole(cv)
        else cv == "loo"
        if isinstance(cv, str)
        else isinstance(cv, Sequence) and len(cv) > 0
    )


def _is_class_weight(weights: Any) -> bool:
    if isinstance(weights, Mapping):
        return all(_is_number(weight) and weight >= 0 for weight in weights.values())
    return isinstance(weights, str) and weights == "balanced"
