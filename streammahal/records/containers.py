"""Folders, archives, compression and workbooks: whatever wraps the bytes of a table or of messages."""

import bz2
import csv
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path, PurePath
from typing import Any

import zstandard

from streammahal.errors import InputError
from streammahal.records.text import printable

DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile)
MOST_LAYERS = 4

_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind, or one with a password",
    rb"\x93NUMPY": "a NumPy array",
    rb"ARROW1": "an Arrow file",
    rb"Obj\x01": "an Avro file",
    rb"(?s).{257}ustar": "a tar archive",
}


class _Zstd(io.RawIOBase):
    """zstandard's own reader takes a file that is cut short for a whole one."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._plain = file, memoryview(b"")
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._plain:
            if not (packed := self._frame.unused_data or self._file.read1(4096)):
                if self._frame.eof:
                    return 0
                raise EOFError("the last frame does not end")
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._plain = memoryview(self._frame.decompress(packed))
        size = min(len(buffer), len(self._plain))
        buffer[:size], self._plain = self._plain[:size], self._plain[size:]
        return size


_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(_Zstd(file)),
}


def files_in(path: Path) -> list[Path]:
    """The file, or those of a folder and its subfolders."""
    if not path.is_dir():
        return [path]
    names = _in_order([str(each.relative_to(path)) for each in path.rglob("*") if each.is_file()])
    return [path / name for name in names]


def unwrapped(file: Any, name: str, layers: int = 0) -> Iterator[tuple[Any, str]]:
    """What a file holds, each with its name. They can `peek`."""
    head = file.peek(512)
    if layers > MOST_LAYERS:
        raise InputError(f"{name} is packed more than {MOST_LAYERS} times over.")
    for magic, kind in _UNREAD.items():
        if re.match(magic, head):
            raise InputError(f"{name} is {kind}. Give CSV, JSON, Parquet or xlsx, plain or compressed.")
    if opener := next((each for magic, each in _COMPRESSIONS.items() if re.match(magic, head)), None):
        yield from unwrapped(opener(file), name, layers + 1)
    elif head.startswith(b"PK\x03\x04"):
        with on_disk(file) as path, zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" in archive.namelist():
                yield _longest_sheet(path, name), name
                return
            for member in _in_order([each.filename for each in archive.infolist() if not each.is_dir()]):
                if archive.getinfo(member).flag_bits & 1:
                    raise InputError(f"{name} has a password. Unpack it first.")
                yield from unwrapped(archive.open(member), f"{name}/{printable(member)}", layers + 1)
    else:
        yield file, name


@contextmanager
def on_disk(file: Any) -> Iterator[Path]:
    """Parquet and zip are read from their end, so what is no plain file is copied to one."""
    if isinstance(getattr(file, "raw", None), io.FileIO) and isinstance(file.name, str) and file.seekable():
        yield Path(file.name).resolve()
        return
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        yield Path(copy.name)


def _in_order(names: list[str]) -> list[str]:
    """2 comes before 10. Hidden files, and notes such as _SUCCESS and README, are passed over."""
    shown = [
        each for each in names if not any(re.match(r"[._]|README", part) for part in PurePath(each).parts)
    ]
    return sorted(shown, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _longest_sheet(path: Path, name: str) -> io.BufferedReader:
    """As CSV."""
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            f"{name} is an Excel workbook. To read it: pip install 'streammahal[excel]'"
        ) from None
    with path.open("rb") as file:
        sheet = max(
            openpyxl.load_workbook(file, read_only=True, data_only=True), key=lambda each: each.max_row or 0
        )
        rows = [list(map(_cell, row)) for row in sheet.values]
    text, width = io.StringIO(), max(map(len, rows), default=0)
    csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)
    return io.BufferedReader(io.BytesIO(text.getvalue().encode()))


def _cell(value: Any) -> Any:
    """A day may have its clock in another column."""
    return value.date() if isinstance(value, datetime) and value.time() == time() else value
