"""Unpacking an .npz or a set of IDX files into arrays on disk."""

import gzip
import math
import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.text import a_few

ARRAY_NAMES = ("x_train", "y_train", "x_test", "y_test")

# Gives a new memory map each time, so that the pages read do not stay resident.
StoredArray = Callable[[], NDArray[Any]]

_IDX_NAME = re.compile(r"(train|t10k|test)[-_](images|labels)[-._]idx\d-ubyte(\.gz)?$", re.I)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def unpack_npz(path: Path, scratch: Path) -> dict[str, StoredArray]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {m.removesuffix(".npy").lower(): m for m in archive.namelist()}
            if missing := [name for name in ARRAY_NAMES if name not in members]:
                raise OnceseenError(
                    f"{path} lacks {a_few(missing)}. It has {a_few(list(members)) or 'nothing'}, "
                    "and needs x_train, y_train, x_test and y_test."
                )
            for name in ARRAY_NAMES:
                with archive.open(members[name]) as packed, (scratch / name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (*_DAMAGE, RuntimeError) as error:
        raise OnceseenError(
            f"{path} is damaged or not an .npz file ({error}). Save it again with numpy.savez."
        ) from error
    return {name: _map_npy(scratch / name, f"{name} in {path}") for name in ARRAY_NAMES}


def _map_npy(file: Path, shown: str) -> StoredArray:
    try:
        array = np.lib.format.open_memmap(file, "r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise OnceseenError(
                f"{shown} holds pickled Python objects, which are never loaded. Save images of "
                "one size as numbers, and labels as numbers or with .astype(str)."
            ) from None
        raise OnceseenError(f"{shown} is damaged ({error}).") from error
    order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
    dtype, offset, shape = array.dtype, array.offset, array.shape
    return lambda: np.memmap(file, dtype, "r", offset, shape, order)


def idx_files(folder: Path) -> dict[str, Path]:
    """By array name. Empty if the folder is something else."""
    found: dict[str, Path] = {}
    # torchvision keeps them in raw/, and some archives each in a folder of its own name.
    for path in (p for within in ("*", "raw/*", "*-ubyte/*") for p in sorted(folder.glob(within))):
        if (match := _IDX_NAME.search(path.name)) and path.is_file() and path.name[0] != ".":
            array = "x" if match[2].lower() == "images" else "y"
            first = found.setdefault(
                f"{array}_{'train' if match[1].lower() == 'train' else 'test'}", path
            )
            if not path.name.startswith(first.name[: match.start() + 1]):
                raise OnceseenError(
                    f"{folder} holds more than one data set: {first.name} and {path.name}. "
                    "Give each a folder of its own."
                )
    return found


def unpack_idx(folder: Path, scratch: Path) -> dict[str, StoredArray]:
    files = idx_files(folder)
    usual = (
        *("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
        *("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
    )
    if missing := [
        file for name, file in zip(ARRAY_NAMES, usual, strict=True) if name not in files
    ]:
        raise OnceseenError(f"{folder} lacks {a_few(missing)}, plain or as .gz.")
    return {name: _map_idx(files[name], scratch / name) for name in ARRAY_NAMES}


def _map_idx(path: Path, unpacked: Path) -> StoredArray:
    try:
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed, unpacked.open("wb") as output:
                shutil.copyfileobj(packed, output)
        else:
            unpacked = path
        with unpacked.open("rb") as file:
            zeros, code, axes = struct.unpack(">HBB", file.read(4))
            if zeros or code not in _IDX_TYPES:
                raise OnceseenError(f"{path} does not start as an IDX file does.")
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            offset, dtype = file.tell(), np.dtype(_IDX_TYPES[code])
    except (*_DAMAGE, struct.error) as error:
        raise OnceseenError(f"{path} is damaged ({error}). Get it again.") from error
    if unpacked.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
        raise OnceseenError(f"{path} is shorter than its header says. Get it again.")
    return lambda: np.memmap(unpacked, dtype, "r", offset, shape)
