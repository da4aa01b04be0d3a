"""A table without the rows that sum up its others."""

from typing import Any

from taut.encoding.cells import spelling
from taut.tables.footer import find_footer
from taut.tables.subtotals import find_subtotals


def without_totals(frame: Any, notes: list[str], first: bool = True, last: bool = True) -> Any:
    """`frame` may be one batch of a table: its `first`, its `last`, or neither."""
    end, unproven = find_footer(frame, first) if last else (len(frame), [])
    frame, footer = frame.head(end), frame[end:]
    subtotals, doubts = find_subtotals(frame)
    doubts |= {at: next(filter(None, map(spelling, frame.row(at)))) for at in unproven}
    doubted = [label for at, label in sorted(doubts.items()) if not subtotals[at]]
    if label := next(filter(None, doubted), ""):
        notes.append(
            f"A row with {label!r} was kept, as it is no clear sum of other rows. "
            "If it is a total, remove all such rows."
        )
    if "" in doubted:
        notes.append(
            "A row with an empty first cell was kept, though it holds a sum of other rows. "
            "If it is a subtotal, remove all such rows."
        )
    if count := sum(any(map(spelling, row)) for row in footer.rows()):
        notes.append(
            "The last row is a total or a note, and was left out."
            if count == 1
            else f"The last {count} rows are totals or notes, and were left out."
        )
    if not subtotals.any():
        return frame
    notes.append("Subtotals between the rows were left out.")
    return frame.filter(~subtotals)
