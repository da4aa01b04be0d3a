"""`fit`, `compare` and `evaluate`, to be read from top to bottom."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from numbers import Integral
from typing import Any

from taut.errors import UsageError
from taut.evaluation import FOLDS
from taut.model import Model
from taut.study.examples import Asides, Expected
from taut.study.features import MAX_DEGREE
from taut.study.outcome import Study
from taut.study.parts import Parts
from taut.tables import Reading, expand_paths, is_path
from taut.tables.budget import streaming_budget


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
    memory: int | str | None = None,
    scheduler: Any = None,
    progress: Callable[[str], None] = lambda stage: None,
    **options: Any,
) -> Study:
    """Hold out a test set, prepare and tune on the rest, and test once.

    Args:
        data: a file, a folder, a glob, "-" for standard input, "sample:NAME", a dataframe, or a matrix X.
            Dask dataframes and arrays are streamed.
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
        memory: a budget such as "1GB", past which files are streamed. By default a third of the machine's.
        scheduler: the address of a Dask scheduler, or a client, whose workers are to read the files.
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
    sources = {"data": data, "validation": validation, "test": test}
    if budget := streaming_budget(list(sources.values()), memory, scheduler):
        from taut.study.scattered import refuse_divided, refuse_unstreamable

        refuse_unstreamable(losses, options, asides, nested)
        refuse_divided(data, {"validation": validation, "refit and test": test if refit else None}, scheduler)
    parts = _parts(budget, scheduler, options, asides, reading, roles, seed, curved=degree != 1)
    notes = parts.notes

    with parts.working():
        # Split.
        progress("Reading")
        if isinstance(degree, int) and degree > 1:
            from taut.study.preview import refuse_degree

            refuse_degree(parts, data, target, task, degree)
        task = parts.read(data, target, task, tested=test is None)
        if nested is None:
            nested = test is None and validation is None and parts.is_small
        parts.split(test is None and not nested, options.get("cv"))

        # Encode. Given rows are read now, so that a fault in them does not waste a long fit.
        progress("Encoding")
        features = parts.encode(parts.training, notes)
        for name in ("validation", "test"):
            if sources[name] is not None:
                parts.give(name, sources[name], features)
        rows, method = parts.counts(), parts.method(options.get("cv"), refit)
        if method.saved == "scored":
            parts.training = parts.everything = None  # The table takes more memory than its features.

        # Choose and fit.
        losses = losses or list(choices.RIVALS[task] if loss == "auto" else [choices.DEFAULT_LOSS[task]])
        search = Search(losses, degree, options, parts.given.get("validation"), progress, parts.candidate)
        chosen = final = select(search, features)

        # Test, once.
        trial = parts.trial(chosen.model.classes)
        if parts.testing:
            trial.add(chosen.model, parts.testing, features)
        else:
            parts.nest(trial, search)
        forecast, trivial = trial.close(notes)
        rows |= {"nested": forecast.n_rows} if nested else {}

        if refit and not nested:
            final = select(search.settled_on(chosen), parts.all_features())
        model = final.model
    inputs = [os.path.abspath(path) for source in sources.values() for path in expand_paths(source, False)]
    return Study(
        model=replace(model, origin=replace(model.origin, inputs=inputs)),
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
    model: Model,
    data: Any,
    target: Any = None,
    *,
    weight: Any = None,
    group: Any = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Study:
    """Score a model on other rows. `target` is needed only if they lack the model's target column."""
    reading = _take_reading(options)
    if options:
        raise UsageError(f"There is no option {min(options)!r}.")
    if not isinstance(model, Model):
        raise UsageError(
            "evaluate needs a taut.Model: study.model, an estimator's model_, or taut.load(path)."
        )
    like = Expected(model.origin.target, model.encoding, model.classes, model.origin.group)
    parts = _parts(streaming_budget([data], memory, scheduler), scheduler, {}, Asides(weight, group), reading)
    with parts.working():
        testing, trial = parts.read_like(data, target, parts.asides, like), parts.trial(model.classes)
        trial.add(model, testing)
        forecast, trivial = trial.close(parts.notes)
    rows = {"train": model.origin.n_rows, "test": testing.n_rows, "dropped": testing.dropped}
    return Study(model=model, rows=rows, forecast=forecast, trivial=trivial, warnings=parts.notes)


def _parts(
    budget: int | None, scheduler: Any, options: Mapping[str, Any], *arguments: Any, curved: bool = False
) -> Parts:
    if not budget:
        return Parts(*arguments)
    from taut.study.scattered import ScatteredParts
    from taut.tables.home import Home

    home = Home(budget, scheduler, options.get("n_jobs"), grow=curved)
    return ScatteredParts(*arguments, home=home, folds=int(options.get("cv", FOLDS)))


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
