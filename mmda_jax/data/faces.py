"""Face crops for recordings from a fixed camera: one box serves all frames."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmda_jax.data import media

NO_FACE = "No face was found, so the picture's centre is used"
_SEARCH_SIDE = 240  # Larger pictures are shrunk to this short side for the search.
_SMALLEST_FACE = 24  # The cascade's own window.
_MARGIN = 1.2


class Box(NamedTuple):
    """A square within a picture."""

    top: int
    left: int
    side: int

    def crop(self, image: np.ndarray, size: int) -> np.ndarray:
        square = image[self.top : self.top + self.side, self.left : self.left + self.side]
        return media.resize(square, size, size)


def centre(image: np.ndarray) -> Box:
    """The largest square in the middle of a picture."""
    height, width = image.shape[:2]
    side = min(height, width)
    return Box((height - side) // 2, (width - side) // 2, side)


def spread_frames(video: Path, count: int) -> Iterator[np.ndarray]:
    """Frames at evenly spaced times. Each is sought, so a long video is not decoded whole."""
    duration = media.video_duration(video)
    for i in range(count):
        yield from media.frames_at(video, [duration * (i + 0.5) / count])


def find_face(frames: Iterable[np.ndarray]) -> Box | None:
    """The median of each frame's largest frontal face, with a margin. None if no frame has one."""
    found = []
    for frame in frames:
        height, width = frame.shape[:2]
        found += _largest_face(frame)
    if not found:
        return None
    row, column, face = np.median(found, axis=0)
    side = min(round(face * _MARGIN), height, width)
    top, left = np.clip([row - side / 2, column - side / 2], 0, [height - side, width - side])
    return Box(round(top), round(left), side)


def _largest_face(frame: np.ndarray) -> list[np.ndarray]:
    """Its centre's row and column and its side, or nothing."""
    scale = min(_SEARCH_SIDE / min(frame.shape[:2]), 1)
    small = media.resize(frame, *(round(side * scale) for side in frame.shape[:2]))
    largest = min(small.shape[:2])
    smallest = max(largest // 8, _SMALLEST_FACE)
    hits = _cascade().detect_multi_scale(
        img=small, scale_factor=1.2, step_ratio=1, min_size=(smallest,) * 2, max_size=(largest,) * 2
    )
    return [
        np.array([hit["r"] + hit["height"] / 2, hit["c"] + hit["width"] / 2, hit["width"]]) / scale
        for hit in sorted(hits, key=lambda hit: -hit["width"])[:1]
    ]


@functools.cache
def _cascade() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
