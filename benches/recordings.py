"""Takes a perf.data apart, so that its records can be multiplied."""

import struct
from collections.abc import Iterator

COMM, EXIT, MMAP2, AUX, ITRACE_START, SWITCH = 3, 4, 10, 11, 12, 14
FIRST_TOOL_RECORD = 64
FINISHED_ROUND, AUXTRACE = 68, 71
AUXTRACE_INDEX = 1 << 18


def records(file: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each record's type, its bytes, and the trace that follows it."""
    at, length = struct.unpack_from("<QQ", file, 40)
    end = at + length
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", file, at)
        trace = struct.unpack_from("<Q", file, at + 8)[0] if kind == AUXTRACE else 0
        yield kind, file[at : at + size], file[at + size : at + size + trace]
        at += size + trace


def around(file: bytes, new_size: int) -> tuple[bytes, bytes]:
    """What goes before and after other records, without the index that they outdate."""
    start, size = struct.unpack_from("<QQ", file, 40)
    (features,) = struct.unpack_from("<Q", file, 72)
    head, tail = bytearray(file[:start]), start + size
    bits = [1 << bit for bit in range(64) if features >> bit & 1]
    table = b""
    for index, bit in enumerate(bits):
        offset, length = struct.unpack_from("<QQ", file, tail + 16 * index)
        if bit != AUXTRACE_INDEX:
            table += struct.pack("<QQ", offset + new_size - size, length)
    struct.pack_into("<Q", head, 48, new_size)
    struct.pack_into("<Q", head, 72, features & ~AUXTRACE_INDEX)
    return bytes(head), table.ljust(16 * len(bits), b"\0") + file[tail + 16 * len(bits) :]
