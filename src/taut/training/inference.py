"""Standard errors, intervals and p-values for coefficients, or the reason why there can be none.

They are always those of the unpenalised optimum, to machine precision. The work is done in a basis where the
columns are orthonormal, since a Gram matrix of the columns themselves would lose half the digits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse, stats

from taut.errors import DataError
from taut.matrix import Block
from taut.metrics import Groups
from taut.model import Model
from taut.solvers.span import span_of
from taut.training.inputs import checked_features, checked_weights
from taut.training.settings import Settings
from taut.training.task import Task
from taut.training.train import train

if TYPE_CHECKING:
    import polars as pl

# The settings that an unpenalised refit keeps, and with them all that have a bearing on its soundness.
_KEPT = ("loss", "beta", "quantile", "multiclass", "fit_intercept", "n_jobs")
OBJECTIVE = (*_KEPT, "class_weight", "l1_ratio", "max_norm", "solver")
MOST_COEFFICIENTS, MOST_CELLS = 2_000, 120_000_000
_LOSSES = ("squared", "huber", "absolute", "quantile", "logistic")
# Except for least squares the theory is asymptotic, and fails with fewer rows than this to a coefficient.
_ROWS_PER_COEFFICIENT = 5
# A direction with this share of the largest curvature is not held by the data.
_FLAT = 1e-8


class _NoIntervals(Exception):
    """Its message says why."""


@dataclass
class _Terms:
    """The coefficients of one score, intercept first. An error is NaN where its note says why."""

    label: Any
    coef: np.ndarray
    errors: np.ndarray
    notes: np.ndarray
    freedom: float = np.inf


def summarise(
    model: Model,
    settings: Settings,
    X: Any,
    y: np.ndarray,
    weights: Any,
    groups: Groups,
    robust: bool,
    features: Sequence[str] | None = None,
) -> "pl.DataFrame":
    """A row for each term of each score. `X` holds the model's features, and `features` their names."""
    import polars as pl

    names = np.array(["intercept", *(features or model.names)], dtype=object)
    contrasts = model.encoding.contrasts if model.encoding and settings.fit_intercept else []
    shown = np.r_[settings.fit_intercept, np.ones(len(names) - 1, dtype=bool)]
    references = np.isin(np.arange(len(names)), [1 + reference for reference, _ in contrasts])
    X, penalised = checked_features(X), model.alpha > 0 or settings.max_norm is not None
    try:
        _refuse_unsound(model, settings, X.shape[0], int(np.count_nonzero(~references)))
        X = X[:, np.flatnonzero(~references[1:])] if contrasts else X
        found = list(
            _inferred(settings, X, np.asarray(y), checked_weights(weights, X.shape[0]), groups, robust)
        )
        label, places = "unpenalised refit; " * penalised, shown & ~references
    except _NoIntervals as why:
        found, label, places = list(_as_fitted(model, contrasts, f"no interval: {why}")), "", slice(None)

    def frame(terms: _Terms) -> pl.DataFrame:
        coef, errors, notes = np.zeros(len(names)), np.full(len(names), np.nan), names.copy()
        coef[places], errors[places], notes[places] = terms.coef, terms.errors, label + terms.notes
        notes[references] = "reference level"
        reach = stats.t.isf(0.025, terms.freedom) * errors
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            columns = {"coef": coef, "std_error": errors, "low": coef - reach, "high": coef + reach}
            columns["p_value"] = 2 * stats.t.sf(np.abs(coef / errors), terms.freedom)
            if settings.loss == "logistic":
                ends = {"ratio": "coef", "low": "low", "high": "high"}
                columns |= {f"odds_{name}": np.exp(columns[end]) for name, end in ends.items()}
        table = pl.DataFrame({"term": names.tolist(), **columns, "note": notes.tolist()}).fill_nan(None)
        return table.with_columns(outcome=pl.lit(str(terms.label))).filter(shown)

    table = pl.concat(map(frame, found))
    return table if len(found) > 1 else table.drop("outcome")


def _refuse_unsound(model: Model, settings: Settings, n_rows: int, width: int) -> None:
    if settings.loss not in _LOSSES:
        raise _NoIntervals(f"this loss has no theory of errors here, as {', '.join(_LOSSES)} do")
    if model.multiclass == "ovo":
        raise _NoIntervals("one-against-one is no single model; use multiclass joint")
    if settings.class_weight is not None:
        raise _NoIntervals("class weights distort the likelihood; fit without them")
    if settings.l1_ratio > 0 and model.alpha > 0:
        raise _NoIntervals("L1 chose the terms on these rows; fit them without a penalty on other rows")
    if width * len(model.coef) > MOST_COEFFICIENTS or n_rows * width * len(model.coef) > MOST_CELLS:
        reason = "the data is wide, with more terms than rows; " * (width >= n_rows)
        raise _NoIntervals(
            f"{reason}the limits are {MOST_COEFFICIENTS:,} terms and {MOST_CELLS:,} terms × rows"
        )


def _as_fitted(model: Model, contrasts: list[tuple[int, slice]], note: str) -> Iterator[_Terms]:
    """The model's own coefficients, with each level against its reference."""
    for label, coef, intercept in zip(model.score_labels, model.coef.copy(), model.intercept, strict=True):
        for reference, span in contrasts:
            intercept, coef[span] = intercept + coef[reference], coef[span] - coef[reference]
        count = len(coef) + 1
        yield _Terms(
            label, np.r_[intercept, coef], np.full(count, np.nan), np.full(count, note, dtype=object)
        )


def _inferred(
    settings: Settings, X: Any, y: np.ndarray, weights: np.ndarray | None, groups: Groups, robust: bool
) -> Iterator[_Terms]:
    if groups is not None and np.shape(groups) != (X.shape[0],):
        raise DataError(f"groups must hold a label for each of {X.shape[0]:,} rows, not {np.shape(groups)}.")
    settings = Settings(alpha=0.0, tol=0.0, **{name: getattr(settings, name) for name in _KEPT})
    task = Task.of(X, y, settings, weights, None)
    design = _Design(task, groups, robust)
    try:
        model = train(X, y, settings, weights).model
    except DataError:
        raise _NoIntervals(
            "the classes are separable, so without a penalty the coefficients diverge"
        ) from None
    assert model.certificate is not None
    if model.certificate.gap > 1e-6:
        raise _NoIntervals("the fit without a penalty could not be proven optimal")
    coef = np.column_stack([model.intercept, model.coef])[:, int(not settings.fit_intercept) :]
    scores, labels = model.decision_function(X).reshape(X.shape[0], -1), model.score_labels
    if task.classes is None:
        residuals = y.reshape(scores.shape).astype(float) - scores
        for k, label in enumerate(labels):
            yield from design.of_residuals([label], coef[k : k + 1], residuals[:, k])
        return
    own = (task.targets[:, None] == np.arange(len(task.classes)))[:, -len(coef) :]
    if len(coef) > 1 and model.multiclass == "joint":
        chances = np.exp(model.log_probabilities_from(scores))
        against = [f"{label} over {labels[0]}" for label in labels[1:]]
        yield from design.of_chances(against, coef[1:] - coef[0], own[:, 1:], chances[:, 1:])
        return
    for k, label in enumerate(labels):
        yield from design.of_chances(
            [label], coef[k : k + 1], own[:, k : k + 1], stats.logistic.cdf(scores[:, [k]])
        )


class _Design:
    """The rows `Z` in an orthonormal basis, and the `terms` as linear functions of coefficients in it.

    Whole weights count repeated rows. Any others are sampling weights, which call for a sandwich.
    """

    def __init__(self, task: Task, groups: Groups, robust: bool) -> None:
        matrix, self.settings = task.matrix, task.settings
        self.weights = weights = np.ones(matrix.n_rows) if task.weights is None else task.weights
        self.repeats = weights if (weights % 1 == 0).all() else 1.0 * (weights > 0)
        self.n_rows = self.repeats.sum()
        if matrix.width >= np.count_nonzero(weights):
            raise _NoIntervals("the data is wide, with no more rows than terms")
        outputs = 1 if task.classes is None else len(task.classes) - 1
        if task.settings.loss != "squared" and self.n_rows < _ROWS_PER_COEFFICIENT * matrix.width * outputs:
            raise _NoIntervals(
                f"the data is too wide: this loss needs {_ROWS_PER_COEFFICIENT} rows a coefficient"
            )
        self.members, self.n_groups = None, 0
        if groups is not None:
            codes = np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]
            self.members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
            self.n_groups = len(np.unique(codes[weights > 0]))
            if self.n_groups < 2:
                raise _NoIntervals("all rows are in one group")
        self.robust = robust or groups is not None or self.repeats is not weights

        basis = span_of(task.parts()[0](0.0), 1.0).basis
        self.Z, self.rank = np.empty((matrix.n_rows, basis.shape[1])), basis.shape[1]

        def project(block: Block) -> tuple:
            self.Z[block.rows] = block.scores(basis.T).T
            return ()

        matrix.reduce(project, matrix.dense_rows())
        terms = np.eye(matrix.width)
        if matrix.intercept:
            terms = np.vstack([np.r_[-matrix.shift, 1.0], terms[:-1]])
        self.terms, self.collinear = terms @ basis, np.zeros(len(terms), dtype=bool)
        if self.rank < matrix.width:  # A term is determined only if it lies in the span of the rows.
            scales = np.where(matrix.scales > 0, matrix.scales, 1.0)
            span = np.linalg.qr((matrix.pull(self.Z.T * weights) / scales).T)[0]
            wanted = terms / scales
            outside = wanted - wanted @ span @ span.T
            self.collinear = linalg.norm(outside, axis=1) > 1e-7 * linalg.norm(wanted, axis=1)

    def of_residuals(self, labels: list[Any], coef: np.ndarray, residuals: np.ndarray) -> list[_Terms]:
        settings, freedom, ones = self.settings, self.n_rows - self.rank, np.ones(len(residuals))
        variance = None
        if settings.loss == "squared":
            slopes, bends = residuals, ones
            variance = None if self.robust else self.weights @ residuals**2 / freedom
        elif settings.loss == "huber":
            slopes, bends = (
                np.clip(residuals, -settings.beta, settings.beta),
                ones * (np.abs(residuals) < settings.beta),
            )
        else:
            level = settings.quantile if settings.loss == "quantile" else 0.5
            slopes, bends = level - (residuals < 0), self._density_at_zero(residuals, level)
            if not self.robust:
                bends = ones * np.average(bends, weights=self.weights)
                variance = level * (1 - level) / bends[0]
        return self._terms(labels, coef, slopes[:, None], lambda *_: bends, variance, freedom)

    def of_chances(self, labels: list[Any], coef: np.ndarray, own: np.ndarray, p: np.ndarray) -> list[_Terms]:
        variance = None if self.robust else 1.0
        return self._terms(
            labels, coef, own - p, lambda j, k: p[:, j] * ((j == k) - p[:, k]), variance, np.inf
        )

    def _density_at_zero(self, residuals: np.ndarray, level: float) -> np.ndarray:
        """Each row's part of a kernel estimate, with the bandwidth of Hall and Sheather."""
        z = stats.norm.ppf(level)
        step = (1.5 * stats.norm.isf(0.025) ** 2 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / self.n_rows) ** (
            1 / 3
        )
        quartiles = np.quantile(residuals, [0.25, 0.75], weights=self.weights, method="inverted_cdf")
        width = np.ptp(quartiles) / 1.34 * np.ptp(stats.norm.ppf([level - step, level + step]))
        # The fit passes through as many rows as it has terms. Many more are ties, which have no density.
        if (
            not width > 0
            or self.repeats @ (np.abs(residuals) < 1e-7 * np.abs(residuals).mean())
            > 2 * self.rank + self.n_rows / 20
        ):
            raise _NoIntervals("the rows near this quantile are too few or tied")
        return 0.75 * np.maximum(1 - (residuals / width) ** 2, 0) / width

    def _terms(
        self,
        labels: list[Any],
        coef: np.ndarray,
        slopes: np.ndarray,
        bends: Any,
        variance: float | None,
        freedom: float,
    ) -> list[_Terms]:
        """From the loss's `slopes` and `bends(j, k)` in the scores. Without a `variance`, by a sandwich."""
        Z, weights, scores = self.Z, self.weights, range(len(coef))
        hessian = np.block([[Z.T * (weights * bends(j, k)) @ Z for k in scores] for j in scores])
        sizes, axes = np.linalg.eigh(hessian)
        held = sizes > _FLAT * sizes[-1]
        loadings = np.kron(np.eye(len(coef)), self.terms) @ axes
        adrift = linalg.norm(loadings[:, ~held], axis=1) > 1e-4 * linalg.norm(loadings, axis=1)
        loadings, sizes, axes = loadings[:, held], sizes[held], axes[:, held]
        notes = np.full(coef.shape, "classical errors", dtype=object)
        if variance is not None:
            squares = variance * (loadings**2 / sizes).sum(axis=1)
        else:
            pulls = np.hstack([Z * (weights * slope)[:, None] for slope in slopes.T])
            if self.members is None:
                pulls /= np.sqrt(np.maximum(self.repeats, 1))[:, None]
                notes[:], inflation = "robust errors", self.n_rows / freedom if freedom < np.inf else 1.0
            else:
                pulls, freedom = self.members @ pulls, self.n_groups - 1
                notes[:] = f"errors clustered in {self.n_groups:,} groups"
                inflation = self.n_groups / freedom * (self.n_rows - 1) / (self.n_rows - len(hessian))
            squares = inflation * np.square(pulls @ (axes / sizes @ loadings.T)).sum(axis=0)
            notes[:, self._rests_on_one()] = "no interval: it rests on a single row or group"
        notes[adrift.reshape(coef.shape)] = "no interval: it diverges, since no rows hold it in place"
        notes[:, self.collinear] = "no interval: it is collinear with other terms"
        errors = np.where(
            np.char.startswith(notes.astype(str), "no "), np.nan, np.sqrt(squares).reshape(coef.shape)
        )
        return [_Terms(*parts, freedom) for parts in zip(labels, coef, errors, notes, strict=True)]

    def _rests_on_one(self) -> np.ndarray:
        """Which terms hang on one unit. The fit absorbs that unit's error, so a sandwich cannot see it."""
        shares = np.square(self.Z @ self.terms.T) * self.weights[:, None]
        shares = shares if self.members is None else self.members @ shares
        return shares.max(axis=0) > 0.75 * shares.sum(axis=0)
