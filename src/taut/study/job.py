"""`fit` and `evaluate`, to be read from top to bottom."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from taut.encoding import Tally, describe_tally
from taut.evaluation import Results, baseline_of, feature_spread, find_repeats, hash_rows, score_test
from taut.model import Model, Origin
from taut.report import describe_results, results_as_dict
from taut.study.examples import Examples, Expected, testing_examples, training_examples
from taut.study.features import learn_features
from taut.tables import Reading, Table, expand_paths
from taut.tables.targets import infer_task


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
    from taut.training import train

    reading = Reading(**{f.name: options.pop(f.name) for f in fields(Reading) if f.name in options})
    options = {name: value for name, value in options.items() if value is not None or name == "alpha"}
    task = choices.implied_task(task, loss, options)
    roles = {**(roles or {}), **dict.fromkeys([drop] if isinstance(drop, str) else drop, "ignored")}
    notes: list[str] = []

    # Split.
    training = training_examples(data, target, weight, reading, task, notes)
    task = task or infer_task(training.y, most_classes=10 if training.target else 100)
    y, classes, codes = choices.checked_target(training.y, task)
    training = replace(training, y=y)
    if test is None:
        kept, held_out = choices.hold_out(len(y), codes, options.get("random_state", 0))
        training, testing = training[kept], training[held_out].compact()

    # Encode. The test rows are read now, so that a fault in them does not waste a long fit.
    features = learn_features(training, reading, roles, 1 if classes is None else len(classes), notes)
    if test is not None:
        rows, truth = test if isinstance(test, tuple) else (test, None)
        like = Expected(training.target, features.encoding, classes)
        testing = testing_examples(
            rows, truth, weight if isinstance(weight, str) else None, reading, like, notes
        )
        testing = replace(testing, dropped=testing.dropped + training.dropped)
    if features.encoding and features.hashes is not None and isinstance(testing.source, Table):
        notes += find_repeats(features.hashes, hash_rows(features.encoding, testing.source.column, testing.y))
    y, weights, column = training.y, training.weights, training.target
    del training  # The table takes more memory than its features.

    # Tune and fit.
    settings = choices.settings_for(features, y, weights, loss or choices.DEFAULT_LOSS[task], options)
    names = features.encoding.names if features.encoding else None
    trained = train(features.X, y, settings, None if weight is None else weights, names=names)
    origin = Origin(
        target=column,
        n_rows=len(y),
        baseline=baseline_of(y, weights, trained.model.classes, settings),
        spread=feature_spread(features.X),
        settings=choices.notable(settings),
        inputs=[os.path.abspath(path) for path in expand_paths(data) + expand_paths(test)],
        **features.origin,
    )
    model = replace(trained.model, encoding=features.encoding, origin=origin)

    # Test, once.
    return _test(model, testing, notes + trained.warnings, trained.tuning)


def evaluate(model: Model, data: Any, target: Any = None, *, weight: Any = None, **reading: Any) -> Study:
    """Score a model on other rows. `target` is needed only if they lack the model's target column."""
    notes: list[str] = []
    like = Expected(model.origin.target, model.encoding, model.classes)
    return _test(model, testing_examples(data, target, weight, Reading(**reading), like, notes), notes)


def _test(model: Model, testing: Examples, notes: list[str], tuning: Any = None) -> Study:
    tally = Tally()
    scores = model.decision_function(testing.source, tally)
    test, baseline = score_test(model, scores, testing.y, testing.weights, notes)
    notes += describe_tally(tally, "Test rows")
    rows = {"train": model.origin.n_rows, "test": len(testing.y), "dropped": testing.dropped}
    return Study(model=model, rows=rows, test=test, baseline=baseline, warnings=notes, tuning=tuning)
