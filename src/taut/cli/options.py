"""Arguments that several commands share, and the parsing of compound ones."""

from typing import Annotated, Any

from typer import Argument, Option

from taut.errors import UsageError


def option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Parquet, Excel, JSON Lines, LIBSVM or .npz file, gzipped or not; a folder; "
        "a quoted glob; - for standard input; or sample:NAME (breast_cancer, diabetes, digits, iris, wine).",
    ),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file written by taut fit -o.")]
Weight = Annotated[str | None, option("COL", "The column of row weights.")]
Group = Annotated[str | None, option("COL", "Rows that share this column's value count as one group.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress and no warnings.")]
Separator = Annotated[str | None, option("CHAR", "The character between cells, or 'tab'. Default: detected.")]
TextEncoding = Annotated[str | None, option("NAME", "The text encoding. Default: detected.")]
Header = Annotated[int | None, option("ROW", "The header's row, from 1; 0 for none. Default: detected.")]
Missing = Annotated[list[str] | None, option("VALUE", "A further value that means none (repeatable).")]
NotMissing = Annotated[list[str] | None, option("VALUE", "A value such as -999 or NA that is real.")]
Memory = Annotated[
    str | None,
    option("SIZE", "A budget such as 2GB; larger data is streamed. Default: a third of the machine's."),
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Run on this Dask cluster, whose workers read the files.")
]
Sheet = Annotated[str | None, option("NAME", "The workbook's sheet. Default: the one with the columns.")]


def layout(
    separator: str | None, encoding: str | None, header: int | None, sheet: str | None
) -> dict[str, Any]:
    separator = "\t" if separator in ("tab", r"\t") else separator
    return {"separator": separator, "encoding": encoding, "header": header, "sheet": sheet}


def parse_alpha(text: str) -> str | float | list[float]:
    if text.lower() == "auto":
        return "auto"
    values = [
        _number(part, "--alpha takes auto, a number, or numbers between commas") for part in text.split(",")
    ]
    return values if len(values) > 1 else values[0]


def parse_losses(text: str) -> str | list[str]:
    names = [name.strip().lower().replace("-", "_") for name in text.split(",")]
    return names if len(names) > 1 else names[0]


def whole_or_word(text: str | None) -> int | str | None:
    """The library says which words it takes."""
    return int(text) if text and text.isdecimal() else text and text.lower()


def parse_class_weight(entries: list[str]) -> str | dict[str, float]:
    if entries == ["balanced"]:
        return "balanced"
    usage = "--class-weight takes balanced, or LABEL=NUMBER"
    return {label: _number(weight, usage) for label, weight in parse_pairs(entries, usage).items()}


def parse_pairs(entries: list[str], usage: str) -> dict[str, str]:
    for entry in entries:
        if "=" not in entry:
            raise UsageError(f"{usage}, not {entry!r}.")
    return dict(entry.rsplit("=", 1) for entry in entries)


def _number(text: str, usage: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{usage}, not {text!r}.") from None
