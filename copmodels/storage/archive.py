"""Saving plain data in one zip file: a JSON document and NumPy arrays, with no pickle."""

import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

import numpy as np

from copmodels.errors import InputError
from copmodels.files import PathLike, replacing

FORMAT_VERSION = 2

_DOCUMENT = "copmodels.json"
# An object with this key stands for an array, or for a dict that JSON cannot hold as it is.
_TAG = "$copmodels"


def _pack(value: object, arrays: list[np.ndarray]) -> object:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {_TAG: "array", "file": f"{len(arrays) - 1}.npy"}
    if isinstance(value, Mapping):
        if _TAG not in value and all(isinstance(key, str) for key in value):
            return {key: _pack(item, arrays) for key, item in value.items()}
        return {_TAG: "dict", "items": _pack(list(value.items()), arrays)}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(f"Cannot save a value of type {type(value).__name__}: it is not plain data.")


def _read_array(content: bytes) -> np.ndarray:
    """Read a ``.npy`` file, having checked its header, since NumPy allocates whatever that claims."""
    file, npy = io.BytesIO(content), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(content) - file.tell():
        raise ValueError("An array's header does not describe its contents.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_unpack(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG not in value:
        return {key: _unpack(item, archive) for key, item in value.items()}
    if value[_TAG] == "dict":
        items = _unpack(value["items"], archive)
        return {tuple(key) if isinstance(key, list) else key: item for key, item in items}
    return _read_array(archive.read(value["file"]))


def _is_path(place: object, method: str) -> TypeGuard[PathLike]:
    """Tell a path from an open binary file that has `method`, and refuse anything else."""
    if isinstance(place, str | os.PathLike):
        return True
    if isinstance(place, io.TextIOBase) or not hasattr(place, method):
        raise InputError(
            f"Cannot {method} results with a {type(place).__name__}.",
            "Give a file's name, or a file that is open in binary mode.",
        )
    return False


def write_state(path: PathLike | BinaryIO, state: object) -> None:
    """Write nested plain data to `path`. A failure leaves any old file whole.

    Parameters
    ----------
    path : str, path or binary file
        The file to write.
    state : object
        Dicts, lists, text, numbers (NaN and infinity too), None and NumPy arrays. Tuples come back as lists.
    """
    arrays: list[np.ndarray] = []
    document = json.dumps({"format_version": FORMAT_VERSION, "state": _pack(state, arrays)})
    place: AbstractContextManager[Any] = replacing(path) if _is_path(path, "write") else nullcontext(path)
    with place as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_DOCUMENT, document, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def read_state(path: PathLike | BinaryIO) -> Any:
    """Return what `write_state` wrote to `path`.

    Raises
    ------
    InputError
        If the file is truncated, was not written by this package, or has a newer format.
    """
    opened: AbstractContextManager[Any] = (
        Path(path).expanduser().open("rb") if _is_path(path, "read") else nullcontext(path)
    )  # noqa: SIM115
    with opened as file:
        try:
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read(_DOCUMENT))
                version = document["format_version"]
                if version <= FORMAT_VERSION:
                    return _unpack(document["state"], archive)
        except Exception as error:  # Each decompressor and parser has errors of its own.
            raise InputError(
                f"Cannot read {str(path)!r}: it is truncated or damaged, or was not saved by copmodels."
            ) from error
    raise InputError(
        f"{str(path)!r} has format version {version}, from a newer copmodels; this one reads up to version "
        f"{FORMAT_VERSION}. Upgrade copmodels to load it."
    )
