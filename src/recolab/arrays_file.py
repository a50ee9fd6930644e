"""An .npz file whose arrays start on cache lines, so that they can be used where they lie."""

import mmap
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from recolab.types import Array

ALIGNMENT = 64  # as of the data within an .npy file
SMALLEST_MAPPED = 2**16  # bytes
# A ZIP member starts with this header, its name, its extra fields and the one that holds its sizes.
HEADER, SIZES_FIELD, PADDING_FIELD = struct.Struct("<26xHH"), 20, struct.Struct("<HH")
PADDING_ID = 0xD935  # the id that other programs give to padding


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    with path.open("wb") as file, ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            member = ZipInfo(f"{name}.npy")
            used = HEADER.size + len(member.filename.encode()) + PADDING_FIELD.size + SIZES_FIELD
            gap = -(file.tell() + used) % ALIGNMENT
            member.extra = PADDING_FIELD.pack(PADDING_ID, gap) + bytes(gap)
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, np.asanyarray(array), allow_pickle=False)


def read_arrays(path: Path, mapped: bool = False) -> dict[str, Array]:
    """Read any .npz file. With `mapped`, processes share each large array that they only read."""
    with path.open("rb") as file, np.load(file) as stored:
        arrays = {}
        for member in stored.zip.infolist():
            name = member.filename.removesuffix(".npy")
            is_plain = member.compress_type == ZIP_STORED and member.file_size >= SMALLEST_MAPPED
            view = _mapped(file, member) if mapped and is_plain else None
            arrays[name] = stored[name] if view is None else view
        return arrays


def _mapped(file: BinaryIO, member: ZipInfo) -> Array | None:
    """Return a member's array in place, or None if it is not aligned, as in an older file."""
    file.seek(member.header_offset)
    start = member.header_offset + HEADER.size + sum(HEADER.unpack(file.read(HEADER.size)))
    file.seek(start)
    if start % ALIGNMENT or npy.read_magic(file) != (1, 0):
        return None
    shape, is_fortran, dtype = npy.read_array_header_1_0(file)
    memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    if zlib.crc32(memoryview(memory)[start : start + member.file_size]) != member.CRC:
        raise BadZipFile(f"Bad CRC-32 for file {member.filename!r}")
    array = np.frombuffer(memory, dtype, int(np.prod(shape)), file.tell())
    return array.reshape(shape, order="F" if is_fortran else "C")
