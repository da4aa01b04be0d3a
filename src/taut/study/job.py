"""`fit`, `compare` and `evaluate`, to be read from top to bottom."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from taut.errors import UsageError
from taut.evaluation import FOLDS, Folds
from taut.model import Model
from taut.study.examples import Asides, Expected, testing_examples, training_examples
from taut.study.features import MAX_DEGREE, learn_features
from taut.study.outcome import Study
from taut.study.parts import Parts, is_small
from taut.study.trial import Trial, nest
from taut.tables import Reading, expand_paths, is_path
from taut.tables.targets import infer_task


def fit(
    data: Any,
    target: Any = None,
    *,
    task: str | None = None,
    loss: str | Sequence[str] | None = None,
    degree: int | str = 1,
    weight: Any = None,
    group: Any = None,
    time: Any = None,
    drop: str | Sequence[str] | None = None,
    roles: Mapping[str, str] | None = None,
    validation: Any = None,
    test: Any = None,
    nested: bool | None = None,
    refit: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
    **options: Any,
) -> Study:
    """Hold out a test set, prepare and tune on the rest, and test once.

    Args:
        data: a path, a glob, "-" for standard input, "sample:NAME", a dataframe, or a matrix X.
        target: the name of the column to predict, or the values y.
        task: "regression" or "classification". By default, what the loss or the target implies.
        loss: by default "squared" or "logistic". Of a list, or of "auto", the best on validation is taken.
        degree: adds the products of up to so many number columns. "auto" chooses by validation.
        weight: the name of a column of row weights, or the weights.
        group: the name of a column, or a label for each row. No group is split, and intervals respect them.
        time: the name of a column, or a time for each row. Earlier rows predict later ones.
        drop: columns to ignore.
        roles: column → "number", "category", "date", "text" or "ignored", where the inferred role is wrong.
        validation: rows to tune on in place of folds, like `data`, or (X, y), or (X, y, groups).
        test: test rows, likewise. By default a fifth of `data`.
        nested: whether to score by nested cross-validation. By default, small data is.
        refit: after the test, fit the chosen model to all rows.
        progress: is called with the name of each stage.
        options: the estimators' parameters, such as `alpha` (by default "auto"), `l1_ratio` and
            `random_state`, and those of `taut.tables.Reading`, such as `missing` and `date_order`.
    """
    call = _call(dict(locals()))
    from taut.study import choices
    from taut.study.selection import Search, select

    reading = _take_reading(options)
    options = {name: value for name, value in options.items() if value is not None or name == "alpha"}
    losses = choices.named_losses(loss)
    _refuse_conflicts(degree, options.get("cv"), time, validation, test, nested)
    for name in losses or [None]:  # type: ignore[list-item]
        task = choices.implied_task(task, name, options)
    dropped = [drop] if isinstance(drop, str | int) else () if drop is None else drop
    roles = {**(roles or {}), **dict.fromkeys(dropped, "ignored")}
    asides, seed = Asides(weight, group, time), options.get("random_state", 0)
    notes: list[str] = []

    # Split.
    progress("Reading")
    everything = training_examples(data, target, asides, reading, task, notes)
    task = task or infer_task(*np.unique(everything.y, return_counts=True), most_classes=10 if everything.target else 100)
    y, classes, codes = choices.checked_target(everything.y, task, tested=test is None)
    everything = replace(everything, y=y)
    if nested is None:
        nested = test is None and validation is None and is_small(len(y), everything.layout)
    parts = Parts.of(everything, codes, test is None and not nested, seed)
    if options.get("cv", "loo") != "loo":
        parts.training.layout.require_folds(options["cv"], len(parts.training.y))

    # Encode. Given rows are read now, so that a fault in them does not waste a long fit.
    progress("Encoding")
    encode = partial(learn_features, reading=reading, roles=roles, classes=classes)
    features = encode(parts.training, notes=notes)
    for name, source in {"validation": validation, "test": test}.items():
        if source is not None:
            parts.give(
                name, source, asides, reading, Expected(everything.target, features.encoding, classes), notes
            )
    rows, method = parts.counts(), parts.method(options.get("cv"), refit)
    if method.saved == "scored":
        del parts.training, everything  # The table takes more memory than its features.

    # Choose and fit.
    losses = losses or list(choices.RIVALS[task] if loss == "auto" else [choices.DEFAULT_LOSS[task]])
    search = Search(losses, degree, options, parts.given.get("validation"), progress)
    chosen = final = select(search, features)

    # Test, once.
    trial = Trial(chosen.model.classes)
    if parts.testing:
        trial.add(chosen.model, parts.testing, features)
    else:
        nest(trial, everything, Folds(len(y), FOLDS, codes, everything.layout, seed), encode, search)
    forecast, trivial = trial.close(notes)
    rows |= {"nested": len(forecast.truth)} if nested else {}

    if refit and not nested:
        features = encode(everything)
        for part in parts.given.values():  # A class that training lacked is not added.
            features = features.followed_by(
                part if classes is None else part[np.isin(part.y, classes)].compact()
            )
        final = select(search.settled_on(chosen), features)
    inputs = [os.path.abspath(path) for source in (data, validation, test) for path in expand_paths(source)]
    return Study(
        model=replace(final.model, origin=replace(final.model.origin, inputs=inputs)),
        rows=rows,
        forecast=forecast,
        trivial=trivial,
        warnings=list(dict.fromkeys(notes + chosen.trained.warnings + final.trained.warnings)),
        method=method,
        verdict=chosen.verdict(forecast, trivial) if trivial else None,
        tuning=chosen.trained.tuning,
        ranking=chosen.ranking,
        call=call,
        fitted=final,
    )


def compare(data: Any, target: Any = None, **options: Any) -> Study:
    """Rank the losses that suit the task on the same folds, and test only the winner.

    The options are those of `fit`, and the study's `ranking` holds the comparison.
    """
    options.setdefault("loss", "auto")
    return fit(data, target, **options)


def evaluate(
    model: Model, data: Any, target: Any = None, *, weight: Any = None, group: Any = None, **options: Any
) -> Study:
    """Score a model on other rows. `target` is needed only if they lack the model's target column."""
    reading = _take_reading(options)
    if options:
        raise UsageError(f"There is no option {min(options)!r}.")
    if not isinstance(model, Model):
        raise UsageError(
            "evaluate needs a taut.Model: study.model, an estimator's model_, or taut.load(path)."
        )
    notes: list[str] = []
    like = Expected(model.origin.target, model.encoding, model.classes, model.origin.group)
    testing = testing_examples(data, target, Asides(weight, group), reading, like, notes)
    trial = Trial(model.classes)
    trial.add(model, testing)
    forecast, trivial = trial.close(notes)
    rows = {"train": model.origin.n_rows, "test": len(testing.y), "dropped": testing.dropped}
    return Study(model=model, rows=rows, forecast=forecast, trivial=trivial, warnings=notes)


def _take_reading(options: dict[str, Any]) -> Reading:
    return Reading(**{f.name: options.pop(f.name) for f in fields(Reading) if f.name in options})


def _refuse_conflicts(
    degree: Any, cv: Any, time: Any, validation: Any, test: Any, nested: bool | None
) -> None:
    if degree != "auto" and not (type(degree) is int and 1 <= degree <= MAX_DEGREE):
        raise UsageError(
            f"The degree must be a whole number from 1 to {MAX_DEGREE}, or auto, not {degree!r}."
        )
    if not isinstance(cv, Integral | None) and not (isinstance(cv, str) and cv == "loo"):
        raise UsageError(
            f"cv must be a number of folds or 'loo', not {cv!r}. Give group or time to shape the folds."
        )
    if cv is not None and validation is not None:
        raise UsageError("--validation takes the place of folds. Leave out either it or --cv.")
    if cv == "loo" and time is not None:
        raise UsageError(
            "--cv loo would predict the past from the future. With --time, give a number of folds."
        )
    if nested and not (time is None and validation is None and test is None):
        raise UsageError("--nested tests on every row, so it cannot go with --time, --validation or --test.")


def _call(arguments: dict[str, Any]) -> str:
    """The call of `fit` as text. Data in memory goes by the name of its parameter."""

    def spelt(name: str, value: Any) -> str:
        if is_path(value):
            return repr(os.fspath(value))
        rows = name in ("data", "target", *Asides._fields, "validation", "test")
        return repr(value) if isinstance(value, int | float | dict | list) and not rows else name

    defaults, options = fit.__kwdefaults__ or {}, arguments["options"]
    keywords = {
        k: arguments[k] for k in defaults if arguments[k] is not defaults[k] and k != "progress"
    } | options
    leading = [spelt(name, arguments[name]) for name in ("data", "target") if arguments[name] is not None]
    return f"taut.fit({', '.join(leading + [f'{k}={spelt(k, v)}' for k, v in keywords.items()])})"
