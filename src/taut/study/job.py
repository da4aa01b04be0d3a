"""`fit` and `evaluate`, to be read from top to bottom."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.encoding import Cells, Tally, describe_tally
from taut.evaluation import Results, baseline_of, feature_spread, find_repeats, score_test
from taut.model import Model, Origin
from taut.report import describe_results, results_as_dict
from taut.study.examples import Examples, test_examples, training_examples
from taut.study.features import Features, learn_features
from taut.tables import Reading, Table, expand_paths
from taut.tables.targets import infer_task

if TYPE_CHECKING:
    from taut.training import Settings


class Study(Results):
    """A model, with its scores on rows that played no part in making it."""

    def summary(self) -> str:
        """The scores, certificate, columns and largest effects, as text."""
        return describe_results(self)

    def to_dict(self) -> dict[str, Any]:
        """What `taut fit --json` prints."""
        return results_as_dict(self)

    def __repr__(self) -> str:
        from taut.report import printable

        return "\n".join([self.summary(), *(printable(f"\nWarning: {text}") for text in self.warnings)])


def fit(
    data: Any,
    target: Any = None,
    *,
    task: str | None = None,
    loss: str | None = None,
    weight: Any = None,
    drop: str | Sequence[str] = (),
    roles: Mapping[str, str] | None = None,
    test: Any = None,
    **options: Any,
) -> Study:
    """Hold out a test set, prepare and tune on the rest, and test once.

    Args:
        data: a path, a glob, "-" for standard input, "sample:NAME", a dataframe, or a matrix X.
        target: the name of the column to predict, or the values y.
        task: "regression" or "classification". By default, what the loss or the target implies.
        loss: by default "squared" or "logistic".
        weight: the name of a column of row weights, or the weights.
        drop: columns to ignore.
        roles: column → "number", "category", "date", "text" or "ignored", where the inferred role is wrong.
        test: test rows, like `data`, or a pair (X, y). By default a fifth of `data`.
        options: the estimators' parameters, such as `alpha` (by default "auto"), `l1_ratio` and
            `random_state`, and those of `taut.tables.Reading`, such as `missing` and `date_order`.
    """
    from taut.study import choices
    from taut.training import Settings, train

    reading = _take_reading(options)
    task = choices.implied_task(task, loss, options)
    roles = {**(roles or {}), **dict.fromkeys([drop] if isinstance(drop, str) else drop, "ignored")}
    notes: list[str] = []

    examples = training_examples(data, target, weight, reading, task, notes)
    task = task or infer_task(examples.y, most_classes=10 if examples.target else 100)
    y, codes = choices.checked_target(examples.y, task)
    examples = training = replace(examples, y=y)
    if test is None:
        parts = choices.hold_out(len(y), codes, options.get("random_state", 0))
        training, testing = examples[parts[0]], examples[parts[1]]

    features = learn_features(training, reading, roles, 1 if codes is None else int(codes.max()) + 1, notes)
    loss = loss or choices.DEFAULT_LOSS[task]
    if isinstance(options.get("class_weight"), Mapping):
        options["class_weight"] = choices.by_label(options["class_weight"], y)
    options["standardize"] = (
        features.scaled if options.get("standardize") is None else _scaled(features, options)
    )
    options.setdefault("alpha", None if loss == "hard_margin" else "auto")
    settings = Settings(loss=loss, **options)
    if loss == "huber" and "beta" not in options:
        settings = replace(
            settings, beta=choices.robust_beta(features.X, training.y, training.weights, settings)
        )

    names = features.encoding.names if features.encoding else None
    trained = train(
        features.X, training.y, settings, None if weight is None else training.weights, names=names
    )
    origin = _origin(features, training, settings, expand_paths(data) + expand_paths(test))
    model = replace(trained.model, encoding=features.encoding, origin=origin)
    notes += trained.warnings
    del features

    if test is None:
        notes += _repeats(model, examples, *parts)
    else:
        rows, truth = test if isinstance(test, tuple) else (test, None)
        testing = test_examples(
            model, rows, truth, weight if isinstance(weight, str) else None, reading, notes
        )
        testing = replace(testing, dropped=testing.dropped + examples.dropped)
    return _test(model, testing, notes, trained.tuning)


def evaluate(model: Model, data: Any, target: Any = None, *, weight: Any = None, **reading: Any) -> Study:
    """Score a model on other rows. `target` is needed only if they lack the model's target column."""
    notes: list[str] = []
    return _test(model, test_examples(model, data, target, weight, Reading(**reading), notes), notes)


def _test(model: Model, testing: Examples, notes: list[str], tuning: Any = None) -> Study:
    tally = Tally()
    scores = model.decision_function(testing.source.take(testing.rows), tally)
    test, baseline = score_test(model, scores, testing.y, testing.weights, notes)
    notes += describe_tally(tally, "Test rows")
    rows = {"train": model.origin.n_rows, "test": len(testing.y), "dropped": testing.dropped}
    return Study(model=model, rows=rows, test=test, baseline=baseline, warnings=notes, tuning=tuning)


def _take_reading(options: dict[str, Any]) -> Reading:
    return Reading(
        **{field.name: options.pop(field.name) for field in fields(Reading) if field.name in options}
    )


def _scaled(features: Features, options: Mapping[str, Any]) -> Any:
    """A table's indicators stay unscaled even on request."""
    return options["standardize"] & features.scaled if features.encoding else options["standardize"]


def _origin(features: Features, training: Examples, settings: "Settings", inputs: list[str]) -> Origin:
    shaping = {
        "l1_ratio": settings.l1_ratio,
        "beta": settings.loss == "huber" and settings.beta,
        "quantile": settings.loss == "quantile" and settings.quantile,
        "max_norm": settings.max_norm,
        "multiclass": settings.multiclass != "joint" and settings.multiclass,
    }
    quantile = {"absolute": 0.5, "quantile": settings.quantile}.get(settings.loss)
    return Origin(
        target=training.target,
        n_rows=len(training.y),
        baseline=baseline_of(training.y, training.weights, settings.classifies, quantile),
        spread=feature_spread(features.X),
        settings={name: value for name, value in shaping.items() if value},
        inputs=inputs,
        **features.origin,
    )


def _repeats(model: Model, examples: Examples, train: np.ndarray, test: np.ndarray) -> list[str]:
    table = examples.source
    if not isinstance(table, Table) or model.encoding is None:
        return []
    columns = (table.column(e.column, e.takes_floats)[examples.rows] for e in model.encoding.encoders)
    return find_repeats(
        chain(columns, [Cells((), np.unique(examples.y, return_inverse=True)[1])]), train, test
    )
