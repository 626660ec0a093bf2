"""Files and standard input as streams: decompressed, decoded and cut into blocks of whole lines."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeVar

import pyarrow as pa

from monitor.errors import InputError

T = TypeVar("T")

STDIN = "-"
BLOCK_SIZE = 1 << 21  # Large enough to hide the cost of a batch, small enough to overlap with detection.
MAX_LINE = 1 << 24


def name_of(path: str) -> str:
    return "standard input" if path == STDIN else path


@contextmanager
def open_bytes(path: str, advance: Callable[[int], None]) -> Iterator[io.BufferedReader]:
    """The decompressed content. Whatever goes wrong in reading it is raised as an InputError."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file:
            stream: io.BufferedReader[Any] = io.BufferedReader(
                _Counted(file, advance, seekable=file.seekable())
            )
            for magic, decompress in _DECOMPRESSORS.items():
                if stream.peek().startswith(magic):
                    stream = io.BufferedReader(_Counted(decompress(stream), lambda _: None, seekable=False))
                    break
            yield stream
    except (OSError, EOFError, UnicodeError, *_DAMAGE) as error:
        raise InputError(f"{name_of(path)}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def seekable(stream: io.BufferedReader) -> Iterator[IO[bytes]]:
    """The stream itself, or a temporary copy if it is a pipe or is compressed."""
    if stream.seekable():
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


class _Counted(io.RawIOBase):
    """Counts the bytes read, and fills each read, so that a peek at a pipe sees enough."""

    def __init__(self, file: BinaryIO, advance: Callable[[int], None], *, seekable: bool) -> None:
        self._file, self._advance, self._seekable = file, advance, seekable

    def seekable(self) -> bool:
        return self._seekable

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self._advance(size)
        return size


def _unzip(stream: BinaryIO) -> Any:
    source = stream if stream.seekable() else io.BytesIO(stream.read())
    archive = zipfile.ZipFile(source)
    if "xl/workbook.xml" in archive.namelist():  # A workbook is a zip archive, and its reader wants it so.
        source.seek(0)
        return source
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise OSError(f"an archive of {len(names)} files; unpack it")
    return archive.open(names[0])


_DAMAGE = (lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException)
_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    b"\x04\x22\x4d\x18": lambda stream: pa.CompressedInputStream(stream, "lz4"),
    b"PK\x03\x04": _unzip,
}


class Lines:
    """A text, handed out in blocks that end with a line. `number` is that of the next line."""

    def __init__(self, stream: io.BufferedReader, origin: str, encoding: str | None) -> None:
        encoding = encoding or json.detect_encoding(stream.peek())  # By the byte-order mark, or else UTF-8.
        self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        self.origin = origin
        self.number = 1
        self.head = self._read(BLOCK_SIZE).removeprefix("\ufeff")

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Each block with the number of its first line."""
        block = self._checked(self.head)
        while block:
            first = self.number
            self.number += block.count("\n")
            yield first, block
            block = self._checked(self._read(BLOCK_SIZE))

    def whole(self) -> str:
        """All the text, for a document that may be one line of any length."""
        return self.head + self._text.read()

    def next_line(self) -> str:
        """The line after the latest block, for a record that runs over its end."""
        self.number += 1
        return self._checked(self._read(0))

    def _read(self, size: int) -> str:
        """Whole lines, unless the last is too long."""
        block, rest = self._text.read(size), self._text.readline(MAX_LINE)
        block += rest
        return block if not block or block.endswith("\n") or len(rest) == MAX_LINE else block + "\n"

    def _checked(self, block: str) -> str:
        if block and not block.endswith("\n"):
            line = self.number + block.count("\n")
            raise InputError(f"{self.origin}, line {line}: longer than the limit of {MAX_LINE >> 20} MiB")
        return block


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item in another thread, while this one is used. Ctrl-C cannot end its wait on a pipe."""
    with ThreadPoolExecutor(1) as reader:
        item = next(items, None)
        while item is not None:
            upcoming = reader.submit(next, items, None)
            yield item
            item = upcoming.result()
