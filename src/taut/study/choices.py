"""What a study decides for itself when the user has not: the task, the split, and Huber's beta."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from taut.encoding.cells import level_key, spelling
from taut.errors import DataError, UsageError
from taut.study.features import Features
from taut.tables.options import MAX_CLASSES
from taut.tables.targets import infer_task
from taut.training import Settings, train

DEFAULT_LOSS = {"regression": "squared", "classification": "logistic"}
RIVALS = {
    "regression": ("squared", "huber", "absolute"),
    "classification": ("logistic", "squared_hinge", "hinge"),
}
SCORINGS = ("loss", "rmse", "mae", "r2", "accuracy", "log_loss", "auc")
FEWEST_ROWS = 10
_PILOT_ROWS = 20_000


def named_losses(loss: Any) -> list[str]:
    """Those that the user asked for, if any."""
    losses = list(loss) if isinstance(loss, list | tuple) else [] if loss in (None, "auto") else [loss]
    if not all(isinstance(name, str) for name in losses):
        raise UsageError(
            "taut.fit takes losses by name. For your own, use taut.LinearRegressor or taut.LinearClassifier."
        )
    return losses


def implied_task(task: str | None, loss: str | None, options: Mapping[str, Any]) -> str | None:
    """The task that the options settle, if they do. A wrong option is refused before any data is read."""
    if (scoring := options.get("scoring")) not in (None, *SCORINGS):
        raise UsageError(f"There is no metric {scoring!r} for scoring. Choose from {', '.join(SCORINGS)}.")
    if task not in (None, *DEFAULT_LOSS):
        raise UsageError(f"The task must be regression or classification, not {task!r}.")
    if unknown := options.keys() - {field.name for field in fields(Settings)}:
        raise UsageError(f"There is no option {min(unknown)!r}.")
    needs = {"quantile": "quantile", "beta": "huber"}
    for option in options.keys() & needs:
        if loss != needs[option]:
            raise UsageError(f"The option {option} belongs to the loss {needs[option]!r}. Choose that loss.")
    if options.keys() & {"class_weight", "multiclass"}:
        if task == "regression":
            raise UsageError("class_weight and multiclass are for classification, not regression.")
        task = "classification"
    early = {name: value for name, value in options.items() if name != "scoring"}  # That depends on the task.
    settings = Settings(loss=loss or DEFAULT_LOSS[task or "regression"], **early)
    if loss is None:
        return task
    by_loss = "classification" if settings.classifies else "regression"
    if task not in (None, by_loss):
        raise UsageError(f"The loss {loss!r} is for {by_loss}, but the other options are for {task}.")
    return by_loss


class Outcome(NamedTuple):
    """The task, the type that it needs of the target, and its classes if it has any."""

    task: str
    dtype: np.dtype
    classes: np.ndarray | None


def checked_target(
    values: np.ndarray, counts: np.ndarray, n_rows: int, task: str | None, named: bool, tested: bool
) -> Outcome:
    """Given the target's distinct `values` and their `counts`. Of very many, both ends will do."""
    if tested and n_rows < FEWEST_ROWS:
        raise DataError(
            f"Only {n_rows} rows have a target, and training and testing need {FEWEST_ROWS}. "
            "To fit without testing, use taut.LinearRegressor or taut.LinearClassifier."
        )
    task, example = task or infer_task(values, counts, 10 if named else 100), values[:1].tolist()[0]
    if task == "regression":
        if values.dtype.kind not in "biuf":
            raise DataError(f"Regression needs numbers, but the target holds {example!r}.")
        if len(values) == 1:
            raise DataError(f"The target is {example:g} in every row, so there is nothing to predict.")
        return Outcome(task, np.dtype(float), None)
    if values.dtype.kind == "f" and np.array_equal(values, values.round().clip(-(2**53), 2**53)):
        values, example = values.astype(np.int64), int(example)
    if len(values) < 2:
        raise DataError(f"The target has one class, {example!r}, so there is nothing to predict.")
    if len(values) > min(MAX_CLASSES, max(2, n_rows / 2)):
        raise DataError(
            f"The target has {'over ' * bool(counts.sum() < n_rows)}{len(values):,} different values, "
            f"such as {example!r}, in {n_rows:,} rows. The limit is {MAX_CLASSES:,} classes, with two "
            "rows each on average. For numbers, give --task regression."
        )
    return Outcome(task, values.dtype, values)


def settings_for(features: Features, loss: str, options: Mapping[str, Any]) -> Settings:
    y, weights = features.y, features.weights
    chosen: dict[str, Any] = {"alpha": None if loss == "hard_margin" else "auto", **options}
    # A table's indicators stay unscaled even on request.
    asked = options.get("standardize")
    if asked is None or (asked and features.encoding):
        chosen["standardize"] = features.scaled if features.scaled.any() else False
    if options.get("scoring") == "log_loss" and loss != "logistic":  # Probabilities come only after tuning.
        del chosen["scoring"]
    if isinstance(by_class := options.get("class_weight"), Mapping):
        # "1" from a command line means the class 1.
        labels = {level_key(spelling(label)): label for label in np.unique(y).tolist()}
        chosen["class_weight"] = {labels.get(level_key(spelling(k)), k): w for k, w in by_class.items()}
    settings = Settings(loss=loss, **chosen)
    if loss == "huber" and "beta" not in options:
        return replace(settings, beta=_robust_beta(features.X, y, weights, settings))
    return settings


def notable(settings: Settings) -> dict[str, Any]:
    """The settings that, with the loss and alpha, say which objective was minimised."""
    shaping = {
        "l1_ratio": settings.l1_ratio,
        "beta": settings.loss == "huber" and settings.beta,
        "quantile": settings.loss == "quantile" and settings.quantile,
        "max_norm": settings.max_norm,
        "multiclass": settings.multiclass != "joint" and settings.multiclass,
    }
    return {name: value for name, value in shaping.items() if value}


def _robust_beta(X: Any, y: np.ndarray, weights: np.ndarray, settings: Settings) -> float:
    """1.345 robust standard deviations of the residuals, which is 95% efficient under normal noise.

    The residuals are those of pilot fits, on held-out rows so that wide data does not shrink them to nothing.
    """
    rows = np.random.default_rng(settings.random_state).permutation(len(y))[:_PILOT_ROWS]
    held_out, fitted = np.sort(rows[: len(rows) // 3]), np.sort(rows[len(rows) // 3 :])
    # In units of y's own scale, one small penalty suits all data.
    unit = scale = _robust_scale(y) or 1.0
    for _ in range(4):
        pilot = replace(
            settings, alpha=0.01 / len(fitted), l1_ratio=0.0, max_norm=None, tol=1e-4, beta=scale / unit
        )
        model = train(X[fitted], y[fitted] / unit, pilot, weights[fitted]).model
        previous, scale = (
            scale,
            max(_robust_scale(y[held_out] - unit * model.predict(X[held_out])), 1e-6 * unit),
        )
        if scale > 0.7 * previous:
            break
    return 1.345 * scale


def _robust_scale(values: np.ndarray) -> float:
    deviations = np.abs(values - np.median(values))
    # Where most values tie, the median deviation is zero.
    return float(1.4826 * np.median(deviations) or 1.2533 * deviations.mean())
