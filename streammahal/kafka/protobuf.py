"""Protobuf values of a schema registry. It serves schemas as .proto text, which protoc compiles."""

import base64
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError

from streammahal.records.batch import BadRecord

_MAIN = "registered.proto"


class Schema:
    def __init__(self, text: str, imports: dict[str, str]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        for file in _compile(imports | {_MAIN: text}).file:
            self._pool.Add(file)
        self._file = self._pool.FindFileByName(_MAIN)

    def to_json(self, payload: bytes) -> bytes:
        """A payload opens with the path to its type among the schema's; an empty path means the first."""
        rest = iter(payload)
        try:
            first, *nested = [_varint(rest) for _ in range(_varint(rest))] or [0]
            kind = list(self._file.message_types_by_name.values())[first]
            for index in nested:
                kind = kind.nested_types[index]
            # Protobuf leaves zeros out, and they are no missing values.
            fields = json_format.MessageToDict(
                message_factory.GetMessageClass(kind).FromString(bytes(rest)),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=self._pool,
            )
        except (DecodeError, IndexError, TypeError, ValueError, json_format.Error) as error:
            raise BadRecord(f"not Protobuf of its schema ({type(error).__name__})") from None
        return msgspec.json.encode(fields)


def _varint(data: Iterator[int]) -> int:
    """In zigzag coding, and never negative."""
    number = 0
    for shift, byte in zip(range(0, 35, 7), data, strict=False):
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number >> 1
    raise DecodeError


def _compile(files: dict[str, str]) -> FileDescriptorSet:
    """The main file and all that it imports. Some registries give back the base64 that a client sent."""
    compiled = FileDescriptorSet()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        try:
            for path, text in files.items():
                if not (source := (folder / "in" / path).resolve()).is_relative_to(folder / "in"):
                    raise ValueError(f"it imports {path!r}, which is no relative path")
                source.parent.mkdir(parents=True, exist_ok=True)
                if " " in text:
                    source.write_text(text, "utf-8")
                else:
                    compiled.file.add().MergeFromString(base64.b64decode(text))
                    compiled.file[-1].name = path
        except (DecodeError, FileExistsError, IsADirectoryError) as error:
            raise ValueError(f"it is no .proto file ({type(error).__name__})") from None
        (folder / "given").write_bytes(compiled.SerializeToString())
        options = ["-Iin", "--descriptor_set_in=given", "--include_imports", "--descriptor_set_out=out"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, _MAIN]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if result.returncode:
            raise ValueError(result.stderr.strip().partition("\n")[0])
        return FileDescriptorSet.FromString((folder / "out").read_bytes())
