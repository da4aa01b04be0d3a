"""A file in parts of bounded size, each of which can be found again without reading the others."""

from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

BATCH_BYTES = 1 << 24
# Separators and headers are judged on the first batch, which must not be too short for that.
_HEAD_CHARS, _HEAD_LINES = 6000, 400
LONGEST_CELL = 1 << 23


def batch_bytes(n_columns: int) -> int:
    """Each column of a batch costs some calls, so a wide table needs larger ones to have rows enough."""
    return min(max(BATCH_BYTES, n_columns << 15), 16 * BATCH_BYTES)


class Passage(NamedTuple):
    """Whole lines: the `length` characters from where the stream's `tell` gave `start`."""

    text: str
    start: int
    length: int

    def reread(self, stream: IO[str]) -> str:
        stream.seek(self.start)
        return _without_padding(stream.read(self.length))


def _as_it_is(rows: Any) -> Any:
    return rows


class Batch(NamedTuple):
    """`parse(content)` is the rows. `fetch`, if any, gets the content from the file opened afresh.

    It takes text in `encoding`, or bytes if there is none. Both functions can be pickled.
    """

    content: Any
    parse: Callable[[Any], Any] = _as_it_is
    fetch: Callable[[Any], Any] | None = None
    encoding: str | None = None
    set_aside: bool = False  # Whether the content only points to rows that wait on disk.

    @classmethod
    def of(cls, passage: Passage, parse: Callable[[str], Any]) -> "Batch":
        return cls(passage.text, parse, passage._replace(text="").reread)

    def rows(self) -> Any:
        return self.parse(self.content)


def passages(stream: IO[str], size: int, quoted: bool = False) -> Iterator[Passage]:
    """Text for about `size` bytes of a table. If `quoted`, no passage ends inside a quoted cell."""
    chars, held = max(size // 4, 1), None
    while True:
        start = stream.tell()
        lines = [stream.read(chars if held else max(chars, _HEAD_CHARS))]
        lines += [stream.readline() for _ in range(1 if held else _HEAD_LINES)]
        inside, extra = quoted and sum(line.count('"') for line in lines if '"' in line) % 2, 0
        while inside and extra < LONGEST_CELL and (line := stream.readline()):
            lines.append(line)
            inside ^= line.count('"') % 2
            extra += len(line)
        text = "".join(lines)
        if held and len(text) < chars / 2:  # A total or a blank line at the end needs the rows above it.
            held = Passage(held.text + _without_padding(text), held.start, held.length + len(text))
            text = ""
        if held:
            yield held
        if not text:
            return
        held = Passage(_without_padding(text), start, len(text))


def _without_padding(text: str) -> str:
    return text.replace("\0", "")  # Fixed-width exports pad with NUL.
