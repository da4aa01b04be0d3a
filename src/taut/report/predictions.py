"""Predictions as CSV, a batch at a time, so that the input may be larger than memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from taut.encoding import Tally, describe_tally
from taut.errors import UsageError
from taut.model import Model
from taut.tables import Reading, Table, read_batches
from taut.tables.table import unique_names

# What a spreadsheet would run as a formula. A signed number is harmless, and stays a number.
_FORMULA = r"^\s*[-+=@]."
_SIGNED_NUMBER = r"^\s*[-+][\d.,]+([eE][-+]?\d+)?\s*$"


def prediction_csv(
    model: Model, data: Any, reading: Reading, proba: bool, keep: Sequence[str], notes: list[str]
) -> Iterator[str]:
    """The `keep` columns, `prediction` and, if `proba`, a `p_<class>` for each class."""
    import polars as pl

    tally = Tally()
    expected = [*keep, *model.columns]
    for number, batch in enumerate(read_batches(data, reading, expected)):
        notes += batch.notes
        scores = model.decision_function(batch, tally)
        predictions = model.predictions_from(scores)
        if predictions.ndim == 1:
            names, columns = ["prediction"], [predictions]
        else:
            names, columns = [f"prediction_{k + 1}" for k in range(scores.shape[1])], list(predictions.T)
        if proba:
            columns += list(np.exp(model.log_probabilities_from(scores)).T)
            names += [f"p_{label}" for label in np.asarray(model.classes).tolist()]
        kept = [_kept(batch, name) for name in keep]
        # Ours are named first, so that a kept column of the same name is the one to be renamed.
        names = unique_names([*names, *keep])
        header = _as_text(pl.Series(names[len(columns) :] + names[: len(columns)]))
        series = [*kept, *map(pl.Series, columns)]
        yield pl.DataFrame(dict(zip(header, map(_as_text, series), strict=True))).write_csv(
            include_header=number == 0
        )
    notes += describe_tally(tally)


def _kept(batch: Any, name: str) -> Any:
    if not isinstance(batch, Table):
        raise UsageError("--keep needs a table with named columns.")
    return batch.frame.to_series(batch.names.index(batch.find(name)))


def _as_text(series: Any) -> Any:
    import polars as pl

    if series.dtype.is_nested():
        return pl.Series([str(cell) for cell in series.to_list()], dtype=pl.String)
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return series
    text = series.cast(pl.String)
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(formula.fill_null(False), text)
