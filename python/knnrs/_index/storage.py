"""An index's state as one `.npz` file, whose arrays can be mapped. See `docs/saving.md`."""

import io
import json
import math
import mmap
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numpy as np

from .. import _knnrs
from .._input import Array

FORMAT = 2
File = str | os.PathLike[str] | IO[bytes]
Loaded = TypeVar("Loaded")

# Each array starts at a multiple of this, as the kernels like it.
_CACHE_LINE = 64
# The fixed part of a member's header, and the 64-bit sizes that follow its name.
_HEADER, _ZIP64 = 30, 20
# The bytes that are read at a time.
_STEP = 2**22
# A mapped load checks its smallest arrays up to this many bytes, which takes a few milliseconds.
_CHECKED_BYTES = 2**25

# What reading a damaged archive, or building from a state that makes no sense, can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, OSError),
    *(RuntimeError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(SyntaxError, tokenize.TokenError),
)


def check_format(state: Mapping[str, Any]) -> None:
    if state["format"] not in range(1, FORMAT + 1):
        raise ValueError(f"it is in format {state['format']}, not {FORMAT}: upgrade knnrs")


def _aligned_bytes(size: int) -> Array:
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size]


def aligned_copy(array: Array) -> Array:
    copy = _aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _as_json(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """Moves each array out of a tree of values, and leaves its name in its place."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: _as_json(item, f"{name}.{key}", arrays) for key, item in value.items()}
    # JSON would make a list of a name or a category that is a tuple.
    is_label = isinstance(value, tuple) and name.startswith(".space.columns")
    if isinstance(value, list | tuple | range) and not is_label:
        return [_as_json(item, f"{name}.{place}", arrays) for place, item in enumerate(value)]
    if is_label or (array := np.asarray(value)).dtype.kind not in "biuf":
        raise TypeError(
            f"{name[1:]} is {value!r}, which a file without a pickle can't hold: use pickle"
        )
    arrays[name[1:]] = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    return {"array": name[1:]}


def _seal(members: list[zipfile.ZipInfo]) -> Array:
    """Any tool that edits an array mends its checksum, but not this checksum of them all."""
    each = sorted((own.filename, own.CRC) for own in members if own.filename != "seal.npy")
    return np.array([zlib.crc32(json.dumps(each).encode())], "<u4")


def _write_archive(arrays: Mapping[str, Array], file: Any) -> None:
    def add(name: str, array: Array) -> None:
        member = zipfile.ZipInfo(f"{name}.npy")
        # An extra field of the header pads it. NumPy's own header is a multiple of 64 bytes.
        start = archive.start_dir + _HEADER + len(member.filename.encode()) + _ZIP64 + 4
        member.extra = struct.pack("<HH", 0xD935, -start % _CACHE_LINE) + bytes(
            -start % _CACHE_LINE
        )
        with archive.open(member, "w", force_zip64=True) as out:
            np.lib.format.write_array(out, array, (1, 0), allow_pickle=False)

    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            add(name, array)
        add("seal", _seal(archive.infolist()))


class _Forward:
    """Hides a file's `seek`, which some files have but can only use to go forwards."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, data: bytes) -> int:
        self._file.write(data)
        return len(data)

    def flush(self) -> None:
        pass


def _is_path(file: File, method: str) -> bool:
    if isinstance(contents := cast(Any, file), bytes) and 0 in contents:
        raise TypeError("these bytes are no path: wrap the contents of a file in io.BytesIO")
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file is open for text: open it in binary mode, as with 'rb' or 'wb'")
    return not hasattr(file, method)


def write(state: Mapping[str, Any], path: Any) -> None:
    """Replaces a file in one step, so that it is never seen, or left, half written."""
    arrays: dict[str, Any] = {}
    text = json.dumps(_as_json(state, "", arrays))
    arrays = {"index": np.frombuffer(text.encode(), np.uint8), **arrays}
    if not _is_path(path, "write"):
        return _write_archive(arrays, _Forward(path))
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OSError(f"{os.fspath(path)} is a pipe or a device: open it, and save to that object")
    draft = target.with_name(f".knnrs-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            _write_archive(arrays, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


class Reading:
    """An open file. It is not trusted, so no array is made that is larger than its source."""

    def __init__(self, file: Any, mapping: mmap.mmap | None) -> None:
        self._file, self._archive, self._arrays = file, zipfile.ZipFile(file), dict[str, Array]()
        members = sorted(self._archive.infolist(), key=lambda member: member.file_size)
        if sum(member.compress_size for member in members) > file.seek(0, os.SEEK_END):
            raise ValueError("its arrays are longer than the file")
        self._mapping, self.is_mapped = mapping, mapping is not None
        totals = np.cumsum([member.file_size for member in members], dtype=float)
        self._checked = {own.filename for own in members[: totals.searchsorted(_CHECKED_BYTES)]}
        # Whether the file is as `save` wrote it. If not, what was built may not fit the rows.
        self.is_sealed = "seal.npy" in self._archive.namelist() and np.array_equal(
            self.array("seal"), _seal(members)
        )

    def _bytes(self, member: zipfile.ZipInfo) -> Array:
        size, file = member.file_size, self._file
        if member.compress_type == zipfile.ZIP_DEFLATED:
            with self._archive.open(member) as packed:
                return aligned_copy(np.frombuffer(packed.read(size), np.uint8))
        if member.compress_type != zipfile.ZIP_STORED or size != member.compress_size:
            raise ValueError(f"{member.filename} is damaged")
        file.seek(member.header_offset)
        start = member.header_offset + _HEADER + sum(struct.unpack("<26xHH", file.read(_HEADER)))
        if self._mapping is not None and start % 8 == 0:
            data = np.frombuffer(self._mapping, np.uint8, size, start)
            is_checked = member.filename in self._checked or member.filename == "index.npy"
            checksum = _knnrs.crc32(data, 0) if is_checked else member.CRC
        else:
            file.seek(start)
            data, checksum = self._read(size)
        if checksum != member.CRC or len(data) != size:
            raise ValueError(f"{member.filename} is damaged")
        return data

    def _read(self, size: int) -> tuple[Array, int]:
        """Up to so many bytes, and their checksum."""
        data, checksum, done = _aligned_bytes(size), 0, 0

        def check(piece: Array) -> None:
            nonlocal checksum
            checksum = _knnrs.crc32(piece, checksum)

        # The checksum takes half as long as reading from the page cache, so it follows behind.
        with ThreadPoolExecutor(1) as follower:
            while done < size and (count := self._file.readinto(data[done : done + _STEP].data)):
                piece, done = data[done : done + count], done + count
                follower.submit(check, piece) if size > _STEP else check(piece)
        return data[:done], checksum

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            data = self._bytes(self._archive.getinfo(f"{name}.npy"))
            np.lib.format.read_magic(header := io.BytesIO(data[:4096].tobytes()))
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
            data = data[header.tell() :]
            if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(data):
                raise ValueError(f"{name}.npy is damaged")
            self._arrays[name] = data.view(dtype).reshape(shape, order="F" if is_fortran else "C")
        return self._arrays[name]

    def state(self) -> dict[str, Any]:
        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return [filled(item) if isinstance(item, list | dict) else item for item in value]
            if "array" in value:
                return self.array(value["array"])
            return dict(zip(value, filled(list(value.values())), strict=True))

        check_format(state := json.loads(self.array("index").tobytes()))
        return dict(filled(state))


def _mapping(file: Any) -> mmap.mmap:
    """A file object that unpacks or slices another may still have that one's number."""
    if not isinstance(getattr(file, "raw", file), io.FileIO) or not file.seekable():
        raise TypeError("mmap=True needs a path, or a file from open(path, 'rb')")
    try:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except ValueError:
        raise ValueError(f"{file.name} is not a whole knnrs index: it is empty") from None


def read(path: Any, is_mapped: bool, rebuild: Callable[[Reading], Loaded]) -> Loaded:
    with open(path, "rb") if _is_path(path, "read") else nullcontext(path) as file:
        mapping, name = _mapping(file) if is_mapped else None, getattr(file, "name", "the file")
        is_direct = isinstance(file, io.IOBase) and file.seekable()
        source = file if is_direct else io.BytesIO(file.read())
        try:
            return rebuild(Reading(source, mapping))
        except _DAMAGE as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"{name} is not a whole knnrs index: {cause}") from error
