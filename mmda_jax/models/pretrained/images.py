"""What the image encoders share: choosing frames, resizing and pixel statistics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmda_jax.core import Sample, UserError, require_at_least
from mmda_jax.models.pretrained.spec import PretrainedSpec


@dataclass(frozen=True)
class ImageSpec(PretrainedSpec):
    """Settings of an encoder for an image or the frames of a clip.

    Attributes:
        frames: Keep at most so many evenly spaced frames; 0 keeps all.
    """

    frames: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, self, "frames")


@dataclass(frozen=True)
class Frames:
    """Up to `limit` resized frames, [time, height, width, 3]. An image is one frame.

    They stay uint8, a quarter of the size to cache; the stem applies `PixelStatistics`.
    """

    resize: Callable[[np.ndarray], np.ndarray]
    limit: int

    @property
    def blank(self) -> np.ndarray:
        return self(np.zeros((8, 8, 3), np.uint8))

    def steps(self, sample: Sample) -> int:
        available = len(_as_frames(sample))
        return min(available, self.limit or available)

    def __call__(self, sample: Sample) -> np.ndarray:
        frames, count = _as_frames(sample), self.steps(sample)
        middles = (2 * np.arange(count) + 1) * len(frames) // (2 * count)
        return np.stack([self.resize(frames[i]) for i in middles])


class PixelStatistics(NamedTuple):
    """Each channel's mean and standard deviation on the 0-255 scale."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def standardise(self, pixels: jax.Array) -> jax.Array:
        return (pixels.astype(jnp.float32) - jnp.array(self.mean)) / jnp.array(self.std)


IMAGENET = PixelStatistics((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


def pixel_statistics(processor: Any) -> PixelStatistics:
    """The rescaling and normalisation of a transformers image processor."""
    scale = processor.rescale_factor if processor.do_rescale else 1
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    return PixelStatistics(*(tuple((np.ones(3) * x / scale).tolist()) for x in (mean, std)))


def resize_with(processor: Any, image: np.ndarray) -> np.ndarray:
    """`image` resized and cropped by a transformers image processor."""
    batch = processor(
        image, do_rescale=False, do_normalize=False, input_data_format="channels_last"
    )
    return batch["pixel_values"][0].transpose(1, 2, 0)


def _as_frames(sample: Sample) -> np.ndarray:
    found = type(sample).__name__
    if isinstance(sample, np.ndarray):
        is_rgb = sample.ndim in (3, 4) and sample.shape[-1] == 3
        if is_rgb and sample.dtype == np.uint8 and sample.size:
            return sample.reshape(-1, *sample.shape[-3:])
        found = f"{sample.dtype} {list(sample.shape)}"
    raise UserError(
        "This encoder reads a uint8 image [height, width, 3] or frames [time, height, width, 3], "
        f"got {found}. Choose one that suits the modality."
    )
