"""Predictions as CSV or Parquet, a batch at a time, so that the input may be larger than memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import IO, Any

import numpy as np

from taut.encoding import PartTally, Tally, describe_tally, require_readable
from taut.encoding.cells import too_many_unreadable
from taut.errors import DataError, UsageError
from taut.model import Model
from taut.tables import Reading, Table, read_batches
from taut.tables.batches import batch_bytes
from taut.tables.budget import budget_of
from taut.tables.table import unique_names

# What a spreadsheet would run as a formula. A signed number is harmless, and stays a number.
_FORMULA = r"^\s*[-+=@]."
_SIGNED_NUMBER = r"^\s*[-+][\d.,]+([eE][-+]?\d+)?\s*$"


def prediction_frames(
    model: Model,
    data: Any,
    reading: Reading,
    proba: bool,
    keep: Sequence[str],
    notes: list[str],
    memory: Any = None,
    scheduler: Any = None,
) -> Iterator[Any]:
    """The `keep` columns, `prediction` and, if `proba`, a `p_<class>` for each class, as polars frames."""
    budget, tally, spool = budget_of(memory), Tally(), cache(_new_spool)
    expected, predicted = [*keep, *model.columns], partial(_predicted, model, proba, keep)
    if scheduler is None:
        results: Iterator[Any] = map(
            predicted,
            read_batches(
                data,
                reading,
                expected,
                min(batch_bytes(len(expected)), budget // 16),
                lambda rows: spool().put(rows),
            ),
        )
    else:
        results = _on_workers(predicted, data, reading, expected, budget, scheduler)
    n_rows, waiting = 0, []
    for frame, own_notes, own_tally in results:
        notes += own_notes
        tally += own_tally
        n_rows += len(frame)
        if too_many_unreadable(tally, n_rows):  # Later rows may make up for these.
            waiting.append(spool().put(frame))
            continue
        while waiting:
            yield waiting.pop(0)()
        yield frame
    require_readable(tally, n_rows)
    notes += describe_tally(tally)


def as_csv(frames: Iterator[Any]) -> Iterator[str]:
    import polars as pl

    for number, frame in enumerate(frames):
        header, columns = _as_text(pl.Series(frame.columns)), map(_as_text, frame.get_columns())
        yield pl.DataFrame(dict(zip(header, columns, strict=True))).write_csv(include_header=number == 0)


def write_parquet(frames: Iterator[Any], stream: IO[bytes]) -> None:
    """polars appends to a file only from within a query. The frames wait on disk, where it can fetch them."""
    import polars as pl
    from polars.io.plugins import register_io_source

    spool, loads, blank = _new_spool(), [], pl.DataFrame()
    for frame in frames:
        try:
            blank = pl.concat([blank, frame.clear()], how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            raise DataError(f"The kept columns differ in type between files: {error}") from None
        loads.append(spool.put(frame))
    rows = register_io_source(
        lambda *_: (load().cast(dict(blank.schema)) for load in loads), schema=blank.schema
    )
    rows.sink_parquet(stream)


def _new_spool() -> Any:
    from taut.partitions.spool import Spool

    return Spool(0)


def _on_workers(
    predicted: Callable, data: Any, reading: Reading, expected: Sequence[str], budget: int, scheduler: Any
) -> Iterator[Any]:
    from taut.tables.home import Home

    home = Home(budget, scheduler)
    yield from home.open(data, {}, reading, expected)[0].stream(lambda _, part: predicted(part[0]))


def _predicted(model: Model, proba: bool, keep: Sequence[str], batch: Any) -> tuple[Any, list[str], Tally]:
    import polars as pl

    tally = PartTally()
    scores = model.decision_function(batch, tally)
    predictions = model.predictions_from(scores)
    if predictions.ndim == 1:
        names, columns = ["prediction"], [predictions]
    else:
        names, columns = [f"prediction_{k + 1}" for k in range(scores.shape[1])], list(predictions.T)
    if proba:
        columns += list(np.exp(model.log_probabilities_from(scores)).T)
        names += [f"p_{label}" for label in np.asarray(model.classes).tolist()]
    # Ours are named first, so that a kept column of the same name is the one to be renamed.
    names = unique_names([*names, *keep])
    series = [*(_kept(batch, name) for name in keep), *map(pl.Series, columns)]
    header = names[len(columns) :] + names[: len(columns)]
    return pl.DataFrame(dict(zip(header, series, strict=True))), batch.notes, tally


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
