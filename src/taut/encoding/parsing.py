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

_WEEKDAY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
_HOUR = re.compile(r"(.*[^T ,])[T ,]+(\d\d?)")
_REST_OF_TIME = re.compile(r"(?i)(\d\d)(?::(\d\d?)(\.\d{1,6})?)?(?:([ap])m|(z|[-+].*))?")
_CLEAR_DAYS = (
    "%Y %m %d",
    *(form.format(month) for form in ("%d {} %Y", "{} %d %Y", "%d {} %y", "{} %Y") for month in ("%b", "%B")),
    "%Y %m",
    "%m %Y",
)
# How spreadsheets show a month. With a space, as in "Mar 21", the number is a day.
SHORT_MONTH = re.compile(r"([A-Za-z]{3})(?:-| ?['’])(\d\d)")
_QUARTER = re.compile(r"(?i)(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4})")
CLOCK = re.compile(r"(\d\d?):\d\d")
_DAYS = {None: (), "dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_REMEMBERED = 1 << 17
DAY = 86_400.0


def parse_number(text: str, decimal: str) -> tuple[float, str]:
    """The finite number in `text`, or NaN, and the unit or currency written beside it."""
    if "_" not in text and (decimal == "." or "." not in text):
        try:
            value = float(text.replace(decimal, "."))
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
        if len(text) >= 50:
            return nan
    # Cut at the first colon, even distinct moments have halves that recur.
    head, colon, rest = text.partition(":")
    if not colon:
        return _day(text, order)
    day, hour = _day_and_hour(head, order)
    seconds, half = _past_the_hour(rest)
    if half is not None:
        hour = hour % 12 + half if 1 <= hour <= 12 else nan
    return day + (3600 * hour + seconds) / DAY


@lru_cache(maxsize=_REMEMBERED)
def _day_and_hour(text: str, order: str | None) -> tuple[float, float]:
    found = _HOUR.fullmatch(text)
    return (_day(found[1], order), int(found[2])) if found and int(found[2]) < 24 else (nan, nan)


@lru_cache(maxsize=_REMEMBERED)
def _past_the_hour(text: str) -> tuple[float, int | None]:
    """Seconds, less those of the time zone; and the hour at which AM or PM begins."""
    found = _REST_OF_TIME.fullmatch(text.replace(" ", "").replace("UTC", "Z"))
    if not found or max(minutes := int(found[1]), seconds := int(found[2] or 0)) > 59:
        return nan, None
    zone = DAY * _first_match(f"1970{found[5]}", ("%Y%z",)) if found[5] else 0.0
    half = 12 * (found[4] in "pP") if found[4] else None
    return 60 * minutes + seconds + float(found[3] or 0) + zone, half


@lru_cache(maxsize=_REMEMBERED)
def _day(text: str, order: str | None) -> float:
    if short := SHORT_MONTH.fullmatch(text):
        return _first_match(f"{short[1]} {19 if short[2] >= '50' else 20}{short[2]}", ("%b %Y",))
    if quarter := _QUARTER.fullmatch(text):
        year, number = quarter[1] or quarter[4], int(quarter[2] or quarter[3])
        return _first_match(f"{year} {3 * number - 2}", ("%Y %m",))
    return _first_match(re.sub(r"[-/., ]+", " ", _WEEKDAY.sub("", text)), (*_DAYS[order], *_CLEAR_DAYS))


def _first_match(text: str, formats: tuple[str, ...]) -> float:
    if any(map(str.isdigit, text)):
        for form in formats:
            try:
                return _days(datetime.strptime(text, form))
            except ValueError:
                continue
    return nan


def _days(moment: datetime) -> float:
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)).total_seconds() / DAY
