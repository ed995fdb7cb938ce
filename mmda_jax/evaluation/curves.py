"""Training curves as TensorBoard event files.

Scalars need only five protobuf fields, and tensorboardX would import PyTorch wherever it finds it.
"""

import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import google_crc32c

from mmda_jax.storage import atomic, sweep

_PREFIX = "events.out.tfevents."
# Protobuf keys, each a field number and a wire type: of Event, Summary and Summary.Value.
_WALL_TIME, _STEP, _SUMMARY, _VALUE, _TAG, _SCALAR = (bytes([k]) for k in (9, 16, 42, 10, 10, 21))


def extend_curves(folder: Path, history: Mapping[str, Sequence[float]]) -> None:
    """Adds one file with the steps of `history` that `folder` does not have yet.

    A file appears whole and is named after its last step, so a resumed run repeats no step.
    """
    names = (path.name.removeprefix(_PREFIX) for path in folder.glob(f"{_PREFIX}*"))
    written = max((int(name) for name in names if name.isdigit()), default=0)
    steps, now = len(history["loss"]), _WALL_TIME + struct.pack("<d", time.time())
    if steps <= written:
        return
    heads = {term: _TAG + _sized(term.encode()) + _SCALAR for term in history}
    sweep(folder)
    with atomic(folder / f"{_PREFIX}{steps:010d}") as scratch, scratch.open("wb") as file:
        for step in range(written, steps):
            values = (heads[term] + struct.pack("<f", log[step]) for term, log in history.items())
            summary = b"".join(_VALUE + _sized(value) for value in values)
            event = now + _STEP + _varint(step + 1) + _SUMMARY + _sized(summary)
            file.write(_checked(struct.pack("<Q", len(event))) + _checked(event))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _sized(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _checked(data: bytes) -> bytes:
    """The data and its masked checksum, as in a TFRecord file."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
