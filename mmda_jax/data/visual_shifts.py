"""Shifts of images and video: the 15 corruptions of ImageNet-C, and plain noise."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mmda_jax.core import require, require_at_least, require_choice

CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur"),
    *("motion_blur", "zoom_blur", "snow", "frost", "fog"),
    *("brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression"),
)
_OWN_SEED = ("impulse_noise", "glass_blur")
_GLOBAL_GENERATOR = threading.Lock()

PixelCorruption = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class PixelNoise:
    """Gaussian noise of `deviation`, on a scale from black at 0 to white at 1."""

    kinds = ("image", "video")
    random = True
    deviation: float = 0.38

    def __post_init__(self) -> None:
        require_at_least(0, self, "deviation")

    def check(self, root: Path) -> None:
        """It needs nothing."""

    def corruption(self, source: Iterable[np.ndarray], root: Path) -> PixelCorruption:
        return partial(_add_pixel_noise, deviation=self.deviation)


@dataclass(frozen=True)
class ImageCorruption:
    """One of `CORRUPTIONS` (Hendrycks and Dietterich, 2019), drawn afresh for each frame."""

    kinds = ("image", "video")
    random = True
    name: str = "fog"
    severity: int = 5

    def __post_init__(self) -> None:
        require_choice("name", self.name, CORRUPTIONS)
        require(1 <= self.severity <= 5, f"severity is {self.severity}; it must be 1 to 5.")

    def check(self, root: Path) -> None:
        require(
            find_spec("imagecorruptions") is not None,
            'Image corruptions need an extra: run pip install ".[corruptions]" in the checkout.',
        )

    def corruption(self, source: Iterable[np.ndarray], root: Path) -> PixelCorruption:
        return partial(_corrupt, name=self.name, severity=self.severity)


def _add_pixel_noise(x: np.ndarray, rng: np.random.Generator, *, deviation: float) -> np.ndarray:
    noisy = x + 255 * deviation * rng.standard_normal(x.shape, np.float32)
    return noisy.clip(0, 255).round().astype(np.uint8)


def _corrupt(x: np.ndarray, rng: np.random.Generator, *, name: str, severity: int) -> np.ndarray:
    from imagecorruptions import corrupt

    require(min(x.shape[-3:-1]) >= 32, f"{name} needs images of at least 32 pixels a side.")
    frames = []
    for frame in x.reshape(-1, *x.shape[-3:]):
        seed = int(rng.integers(2**31))
        # The package draws from NumPy's global generator, which is lent to it for the call.
        with _GLOBAL_GENERATOR:
            state = np.random.get_state()
            np.random.seed(seed)
            try:
                options = {"seed": seed} if name in _OWN_SEED else {}
                frames.append(corrupt(frame.copy(), severity, name, **options))
            finally:
                np.random.set_state(state)
    return np.reshape(frames, x.shape)
