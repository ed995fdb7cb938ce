"""A modality whose samples are files, or spans of files."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmda_jax.core import Sample, UserError, require
from mmda_jax.data import media
from mmda_jax.data.samples import Layout, Stored
from mmda_jax.data.series import read_series
from mmda_jax.storage import digest, file_digest

ARRAY_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")
SUFFIXES = (
    *media.SOUND_SUFFIXES,
    *media.CONTAINED_SOUND_SUFFIXES,
    *media.VIDEO_SUFFIXES,
    *media.IMAGE_SUFFIXES,
    *ARRAY_SUFFIXES,
)


class Clip(NamedTuple):
    """Where one sample is.

    Attributes:
        start, end: Seconds within the file. They do not apply to images and vectors.
        rate: A series' steps per second, if the file does not say.
        sound: Read a video's sound instead of its picture.
    """

    path: Path
    start: float | None = None
    end: float | None = None
    rate: float | None = None
    sound: bool = False

    def read(self) -> tuple[Sample | None, Layout]:
        """The sample and its layout. A video that has no sound gives None for it."""
        path, suffix, span = self.path, self.path.suffix.lower(), (self.start, self.end)
        require(
            suffix in SUFFIXES,
            f"{path.name} is of no type that is read. Use audio, video, an image, .npy or .csv.",
        )
        try:
            require(path.is_file(), f"the file {path} does not exist. Correct the path.")
            if suffix in ARRAY_SUFFIXES:
                return read_series(path, *span, self.rate)
            if suffix in media.IMAGE_SUFFIXES:
                return media.read_image(path), Layout("image")
            if suffix in media.SOUND_SUFFIXES:
                return media.read_audio(path, *span), Layout("audio")
            if self.sound or suffix in media.CONTAINED_SOUND_SUFFIXES:
                return media.read_sound_track(path, *span), Layout("audio")
            return media.read_video(path, *span), Layout("video")
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}.") from error


class Clips(Stored):
    """Samples that stay on disk until they are needed."""

    def __init__(self, clips: Iterable[Clip | None], layout: Layout | None = None) -> None:
        self.clips, self.layout = tuple(clips), layout

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: Any) -> Any:
        clip = self.clips[index]
        return clip and clip.read()[0]

    def present(self) -> np.ndarray:
        return np.array([clip is not None for clip in self.clips])

    def digests(self) -> list[str]:
        content = functools.cache(file_digest)

        def of(clip: Clip) -> str:
            whole = clip == Clip(clip.path)
            return content(clip.path) if whole else digest(content(clip.path), clip[1:])

        return ["" if clip is None else of(clip) for clip in self.clips]
