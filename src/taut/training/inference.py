"""Standard errors, intervals and p-values for coefficients, or the reason why there can be none.

They are always those of the unpenalised optimum, to machine precision.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from taut.errors import DataError
from taut.forks import require_polars
from taut.matrix.parallel import using_threads
from taut.metrics import Groups
from taut.model import Model
from taut.partitions import Partitions, together
from taut.training.inputs import checked_features
from taut.training.sandwich import Design, Limits, NoIntervals, Terms
from taut.training.scattered import ScatteredTask
from taut.training.settings import Settings
from taut.training.task import Task
from taut.training.train import train

if TYPE_CHECKING:
    import polars as pl

# The settings that an unpenalised refit keeps, and with them all that have a bearing on its soundness.
_KEPT = ("loss", "beta", "quantile", "multiclass", "fit_intercept", "n_jobs")
OBJECTIVE = (*_KEPT, "class_weight", "l1_ratio", "max_norm", "solver")
MOST_COEFFICIENTS = 2_000
# Groups × coefficients, in memory. With partitions the limit follows from their `room`.
MOST_GROUP_CELLS = 120_000_000
_SAMPLED_RESIDUALS = 100_000
_LOSSES = ("squared", "huber", "absolute", "quantile", "logistic")


def summarise(
    model: Model,
    settings: Settings,
    X: Any,
    y: Any,
    weights: Any,
    groups: Groups,
    robust: bool,
    features: Sequence[str] | None = None,
) -> "pl.DataFrame":
    """A row for each term of each score. `X` holds the model's features, and `features` their names.

    If `X` is partitions of `Rows`, they also hold y, the weights and the groups.
    """
    import polars as pl

    require_polars()
    names = np.array(["intercept", *(features or model.names)], dtype=object)
    contrasts = model.encoding.contrasts if model.encoding and settings.fit_intercept else []
    shown = np.r_[settings.fit_intercept, np.ones(len(names) - 1, dtype=bool)]
    references = np.isin(np.arange(len(names)), [1 + reference for reference, _ in contrasts])
    X = X if isinstance(X, Partitions) else checked_features(X)
    penalised = model.alpha > 0 or settings.max_norm is not None
    try:
        _refuse_unsound(model, settings, int(np.count_nonzero(~references)))
        with using_threads(settings.n_jobs):
            X = _with_columns(X, np.flatnonzero(~references[1:])) if contrasts else X
            found = _inferred(settings, X, y, weights, groups, robust)
        label, places = "unpenalised refit; " * penalised, shown & ~references
    except NoIntervals as why:
        found, label, places = list(_as_fitted(model, contrasts, f"no interval: {why}")), "", slice(None)

    def frame(terms: Terms) -> pl.DataFrame:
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


def _refuse_unsound(model: Model, settings: Settings, width: int) -> None:
    if settings.loss not in _LOSSES:
        raise NoIntervals(f"this loss has no theory of errors here, as {', '.join(_LOSSES)} do")
    if model.multiclass == "ovo":
        raise NoIntervals("one-against-one is no single model; use multiclass joint")
    if settings.class_weight is not None:
        raise NoIntervals("class weights distort the likelihood; fit without them")
    if settings.l1_ratio > 0 and model.alpha > 0:
        raise NoIntervals("L1 chose the terms on these rows; fit them without a penalty on other rows")
    if width * len(model.coef) > MOST_COEFFICIENTS:
        raise NoIntervals(f"the data is too wide: the limit is {MOST_COEFFICIENTS:,} terms")


def _with_columns(X: Any, columns: np.ndarray) -> Any:
    if isinstance(X, Partitions):
        return X.kept(lambda index, rows: rows._replace(X=rows.X[:, columns]))
    return X[:, columns]


def _as_fitted(model: Model, contrasts: list[tuple[int, slice]], note: str) -> Iterator[Terms]:
    """The model's own coefficients, with each level against its reference."""
    for label, coef, intercept in zip(model.score_labels, model.coef.copy(), model.intercept, strict=True):
        for reference, span in contrasts:
            intercept, coef[span] = intercept + coef[reference], coef[span] - coef[reference]
        count = len(coef) + 1
        yield Terms(label, np.r_[intercept, coef], np.full(count, np.nan), np.full(count, note, dtype=object))


def _inferred(settings: Settings, X: Any, y: Any, weights: Any, groups: Groups, robust: bool) -> list[Terms]:
    settings = Settings(alpha=0.0, tol=0.0, **{name: getattr(settings, name) for name in _KEPT})
    task: Task
    if isinstance(X, Partitions):
        task, limits = ScatteredTask.of(X, settings, None), Limits(X.room // 16, _SAMPLED_RESIDUALS)
    else:
        task, limits = Task.of(X, y, settings, weights, None), Limits(MOST_GROUP_CELLS, np.inf)
        if groups is not None and np.shape(groups) != (X.shape[0],):
            raise DataError(
                f"groups must hold a label for each of {X.shape[0]:,} rows, not {np.shape(groups)}."
            )
        task.groups = None if groups is None else np.asarray(groups)
    design = Design(task, robust, limits)
    try:
        model = train(X, y, settings, weights).model
    except DataError:
        raise NoIntervals(
            "the classes are separable, so without a penalty the coefficients diverge"
        ) from None
    assert model.certificate is not None
    if model.certificate.gap > 1e-6:
        raise NoIntervals("the fit without a penalty could not be proven optimal")
    coef = np.column_stack([model.intercept, model.coef])[:, int(not settings.fit_intercept) :]
    labels = model.score_labels
    if task.classes is not None and len(coef) > 1 and model.multiclass == "joint":
        against = [f"{label} over {labels[0]}" for label in labels[1:]]
        return design.of_chances(list(range(1, len(coef))), against, coef[1:] - coef[0])

    def of_score(k: int) -> list[Terms]:
        if task.classes is None:
            return design.of_residuals(k, labels[k], coef[k : k + 1])
        return design.of_chances([k + (len(coef) == 1)], [labels[k]], coef[k : k + 1])

    return [terms for (terms,) in together(of_score, range(len(coef)))]
