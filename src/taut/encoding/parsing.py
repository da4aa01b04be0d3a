"""Numbers and dates as people write them. The style is always given: nothing here guesses."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from math import isfinite, nan

_NUMBERS = {
    decimal: re.compile(
        r"(?P<sign>[-+(]?)(?P<currency>[$€£¥₹]?) ?(?P<inner_sign>-?)"
        rf"(?P<digits>(?:[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+{lakhs}|\d*)"
        rf"(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?)"
        r" ?(?P<unit>[%$€£¥₹]|(?<= )[^\d\s()-]{1,10}|[a-z]{2,4})?(?P<end>[-)]?)"
    )
    for decimal, grouping, lakhs in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}

_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)"
_STAMP = re.compile(_WEEKDAY + r"?(?P<day>.+?)(?:[T ,]+(?P<time>\d{1,2}:\d\d.*))?")
_CLEAR_DAYS = (
    "%Y %m %d",
    *(form.format(month) for form in ("%d {} %Y", "{} %d %Y", "%d {} %y", "{} %Y") for month in ("%b", "%B")),
    "%Y %m",
    "%m %Y",
)
# How spreadsheets show a month. With a space, as in "Mar 21", the number is a day.
SHORT_MONTH = re.compile(r"([A-Za-z]{3})(?:-| ?['’])(\d\d)")
_DAYS = {None: (), "dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_TIMES = tuple(
    f"{hour}:%M{seconds}{suffix}"
    for hour, suffix in (("%H", ""), ("%I", "%p"), ("%H", "%z"))
    for seconds in ("", ":%S", ":%S.%f")
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86_400.0


def parse_number(text: str, decimal: str) -> tuple[float, str]:
    """The finite number in `text`, or NaN, and the unit or currency written beside it."""
    if decimal == "." and "_" not in text:
        try:
            value = float(text)
            return value if isfinite(value) else nan, ""
        except ValueError:
            pass
    found = _NUMBERS[decimal].fullmatch(text.replace("−", "-"))
    if not found or (found["sign"] == "(") != (found["end"] == ")"):
        return nan, ""
    try:
        value = float(found["digits"].translate(_TO_PLAIN[decimal]))
    except ValueError:
        return nan, ""
    negative = found["sign"] == "-" or found["inner_sign"] or found["end"]
    unit = found["currency"] or found["unit"] or ""
    return (-value if negative else value) if isfinite(value) else nan, unit


def parse_date(text: str, order: str | None) -> float:
    """Days since 1970 in UTC, or NaN. Without an `order`, only dates that need none are read."""
    try:
        return _days(datetime.fromisoformat(text))
    except ValueError:
        if short := SHORT_MONTH.fullmatch(text):
            return _first_match(f"{short[1]} {19 if short[2] >= '50' else 20}{short[2]}", ("%b %Y",))
        found = _STAMP.fullmatch(text) if len(text) < 50 else None
    if not found:
        return nan
    day = _first_match(re.sub(r"[-/., ]+", " ", found["day"]), (*_DAYS[order], *_CLEAR_DAYS))
    if not found["time"]:
        return day
    time = _first_match(found["time"].replace(" ", "").replace("UTC", "Z"), _TIMES)
    return day + (time - _days(datetime(1900, 1, 1)))


@lru_cache(maxsize=1 << 17)
def _first_match(text: str, formats: tuple[str, ...]) -> float:
    if any(map(str.isdigit, text)):
        for form in formats:
            try:
                return _days(datetime.strptime(text, form))
            except ValueError:
                continue
    return nan


def _days(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds() / DAY
