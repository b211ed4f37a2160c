"""Reading the JSON records of a transcript, however they are stored on disk."""

import gzip
import io
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import zstandard

from hardwon.core.data import Json
from hardwon.core.decoding import LOG_START, detect_encoding, log_encoding
from hardwon.core.errors import InputError
from hardwon.transcripts import archives, databases, tables
from hardwon.transcripts.shapes import LargeRecord, Record, dicts, parse

MAX_LINE = 16 * 2**20
MAX_DOCUMENT = 256 * 2**20

_BUFFER = 2**18
_LINES_SAMPLED = 1000
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")
_PREAMBLE = re.compile(rb"\AExporting session: ses_\w+")
"""What `opencode export` prints first, which ends up in the file if its messages are redirected too."""
_BAD_COMPRESSION = (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError)

Read = Callable[[int], bytes]


class Unreadable(InputError):
    """A transcript cannot be read at all. `cause` says why."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(f"Cannot read the transcript {path}: {cause}.")
        self.cause = cause


class Source:
    """The records of JSON Lines, a JSON document, a table, an archive, a folder of events or a database."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self.bad_lines = 0
        """The number of lines, event files or rows that were skipped."""
        self.position = 0
        """How many bytes of lines have been read. It stays 0 for a document, which is read at once."""

    def __iter__(self) -> Iterator[Record]:
        try:
            file, session = databases.locate(self.path)
            if self.path.is_dir():
                yield from self._events()
            elif not self.path.is_file() and self.path.exists():
                raise Unreadable(self.path, "it is not a regular file")
            elif databases.is_database(file):
                yield from self._rows(file, session)
            elif _first_bytes(self.path).startswith(archives.MAGIC):
                yield from self._archive()
            elif is_table(self.path, self._encoding):
                yield from self._table()
            else:
                records = self._file()
                for first in islice(records, 1):
                    yield from tables.rows_of_frame(first) or [first]
                yield from records
        except UnicodeError as error:
            raise Unreadable(self.path, f"it is not {self._encoding} ({error})") from None
        except FileNotFoundError:
            raise Unreadable(self.path, "it does not exist") from None
        except OSError as error:
            raise Unreadable(self.path, f"it cannot be opened ({error.strerror or error})") from error

    def _file(self) -> Iterator[Record]:
        with _opened(self.path, self._encoding) as (readline, _):
            head = (line for line in islice(self._lines(readline), _LINES_SAMPLED) if line.strip())
            first = next(head, None)
            if first is None and not self.bad_lines:
                raise Unreadable(self.path, "it is empty")
            # An indented document has no object on a line of its own, and a list of one per line has one.
            whole = (line for line in head if line.startswith(b"{") and parse(line) is not None)
            found = 2 if first and isinstance(parse(first), dict | list) else len(list(islice(whole, 2)))
        self.bad_lines = 0
        if found < 2:
            try:
                document = self._document()
            except Unreadable:
                if not found:
                    raise
            else:
                yield from [document] if isinstance(document, dict) else dicts(document)
                return
        with _opened(self.path, self._encoding) as (readline, _):
            yield from self._parsed(self._lines(readline))

    def _lines(self, readline: Read) -> Iterator[bytes]:
        try:
            while line := readline(MAX_LINE):
                if len(line) < MAX_LINE or line.endswith(b"\n"):
                    yield line
                    continue
                self.bad_lines += 1
                while line and not line.endswith(b"\n"):
                    line = readline(_BUFFER)
        except _BAD_COMPRESSION:
            self.bad_lines += 1

    def _parsed(self, lines: Iterator[bytes]) -> Iterator[Record]:
        for line in lines:
            value = parse(line)
            self.position += len(line)
            if isinstance(value, dict):
                if len(line) > LargeRecord.UNIT:
                    value = LargeRecord(value)
                    value.weight = len(line) // LargeRecord.UNIT
                yield value
            elif found := dicts(value):
                yield from found
            elif line.strip():
                self.bad_lines += 1

    def _document(self) -> Json:
        too_large = Unreadable(
            self.path, f"it is not JSON Lines, and a JSON document may have up to {MAX_DOCUMENT >> 20} MB"
        )
        if self.path.stat().st_size > MAX_DOCUMENT:
            raise too_large
        try:
            with _opened(self.path, self._encoding) as (_, read):
                content = read(MAX_DOCUMENT + 1)
        except _BAD_COMPRESSION:
            raise Unreadable(self.path, "its compression is damaged") from None
        if len(content) > MAX_DOCUMENT:
            raise too_large
        if (document := parse(_PREAMBLE.sub(b"", content))) is None:
            raise Unreadable(self.path, "it is not valid JSON or JSON Lines")
        return document

    def _archive(self) -> Iterator[Record]:
        is_empty = True
        try:
            for content in archives.documents(self.path, MAX_DOCUMENT):
                is_empty = False
                yield from self._parsed(iter([content or b"?"]))
        except archives.DAMAGED:
            raise Unreadable(self.path, "it is a ZIP archive that is damaged or cut off") from None
        if is_empty:
            raise Unreadable(self.path, "it is a ZIP archive, but not a log of Inspect's. Unpack it first")

    def _table(self) -> Iterator[Record]:
        encoding = self._encoding or _table_encoding(self.path)
        with _opened(self.path, encoding, any_line_end=True) as (readline, _):
            lines, has_rows = self._text(readline), False
            for row in tables.rows(lines, *(tables.header_in(lines) or ([], ","))):
                if row is None:
                    self.bad_lines += 1
                else:
                    has_rows = True
                    yield row
        if not has_rows:
            raise Unreadable(self.path, "it is a table without a whole row below its header")

    def _text(self, readline: Read) -> Iterator[str]:
        for line in self._lines(readline):
            self.position += len(line)
            yield line.decode(errors="replace")

    def _events(self) -> Iterator[Record]:
        def contents() -> Iterator[bytes]:
            for file in event_files(self.path):
                with file.open("rb") as stream:
                    yield stream.read(MAX_LINE)

        return self._parsed(contents())

    def _rows(self, file: Path, session: str | None) -> Iterator[Record]:
        try:
            for record in databases.records(file, session):
                if record is None:
                    self.bad_lines += 1
                else:
                    yield record
        except sqlite3.Error as error:
            cause = f"it is no readable database of ADK, OpenCode or OpenClaw ({error})"
            raise Unreadable(self.path, cause) from error


def event_files(folder: Path) -> list[Path]:
    """Return the files of an OpenHands `events` folder, in order."""
    numbered = ((_EVENT_FILE.fullmatch(file.name), file) for file in folder.iterdir())
    return [file for _, file in sorted((int(match[1]), file) for match, file in numbered if match)]


def is_table(path: Path, encoding: str | None = None) -> bool:
    """Whether a file is an export in CSV."""
    with (
        suppress(OSError, UnicodeError, *_BAD_COMPRESSION),
        _opened(path, encoding, any_line_end=True) as (readline, _),
    ):
        lines = iter(lambda: readline(_BUFFER).decode(errors="replace"), "")
        return tables.header_in(lines) is not None
    return False


def _table_encoding(path: Path) -> str | None:
    """Detect a table's encoding. Unlike JSON, it may have been saved by a spreadsheet, in a code page."""
    with path.open("rb") as file:
        start = file.read(_BUFFER)
    if b"\0" in start or start.startswith((b"\x1f\x8b", zstandard.FRAME_HEADER)):
        return None
    return detect_encoding(start[: start.rfind(b"\n") + 1], path)


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(LOG_START)


@contextmanager
def _opened(path: Path, encoding: str | None, *, any_line_end: bool = False) -> Iterator[tuple[Read, Read]]:
    """Open and decompress a file. Yields its `readline` and `read`, which both return UTF-8."""
    magic = _first_bytes(path)
    with path.open("rb", buffering=_BUFFER) as file:
        stream: Any = file
        if magic.startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=file)
        elif magic.startswith(zstandard.FRAME_HEADER):
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            stream = io.BufferedReader(stream)
        encoding = log_encoding(magic if stream is file else b"", path, encoding)
        if encoding == "utf-8" and not any_line_end:
            yield stream.readline, stream.read
        else:
            with io.TextIOWrapper(
                stream, encoding, "replace", newline=None if any_line_end else "\n"
            ) as text:
                yield (lambda size: text.readline(size).encode()), (lambda size: text.read(size).encode())
