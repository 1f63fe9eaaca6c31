"""An index's state as one `.npz` file. `docs/saving.md` gives the format."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

FORMAT = 1
FilePath = str | os.PathLike[str]
Loaded = TypeVar("Loaded")

# What reading a damaged archive, or building from a state that makes no sense, can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(SyntaxError, tokenize.TokenError),
)


def check_format(state: Mapping[str, Any]) -> None:
    if state["format"] != FORMAT:
        raise ValueError(f"it is in format {state['format']}, not {FORMAT}: upgrade knnrs")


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


def write(state: Mapping[str, Any], path: FilePath) -> None:
    """Replaces the file in one step, so that it is never seen, or left, half written."""
    arrays: dict[str, Any] = {}
    text = json.dumps(_as_json(state, "", arrays))
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OSError(f"{os.fspath(path)} is a pipe or a device: save to a file, and copy that")
    draft = target.with_name(f".knnrs-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            np.savez(file, index=np.frombuffer(text.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(member := archive.getinfo(f"{name}.npy")) as file:
        # Misled by a damaged header, NumPy could take any memory, or stop short of the checksum.
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        size = file.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or size != member.file_size:
            raise ValueError(f"{member.filename} is damaged")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def read(path: FilePath, rebuild: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                text = _read_array(archive, "index").tobytes()
                check_format(json.loads(text))
                state = json.loads(
                    text,
                    object_hook=lambda d: _read_array(archive, d["array"]) if "array" in d else d,
                )
            return rebuild(state)
        except _DAMAGE as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"{os.fspath(path)} is not a whole knnrs index: {cause}") from error
