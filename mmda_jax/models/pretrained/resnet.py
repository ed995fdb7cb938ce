"""ResNet (He et al., 2016)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
from flax import nnx

from mmda_jax.core import Input, require_at_least
from mmda_jax.models.pretrained.files import WEIGHTS, model_folder, read_config
from mmda_jax.models.pretrained.images import (
    Frames,
    ImageSpec,
    PixelStatistics,
    pixel_statistics,
    resize_with,
)
from mmda_jax.models.pretrained.loading import Part, WeightFile
from mmda_jax.models.pretrained.network import Network
from mmda_jax.models.pretrained.spec import EVERYTHING
from mmda_jax.models.pretrained.stage import BatchNorm, Stage, Training, conv2d

# Input channels, output channels, kernel size and stride.
ConvShape = tuple[int, int, int, int]


@dataclass(frozen=True)
class ResNet(ImageSpec):
    """ResNet on images or frames. A layer is a residual unit; a feature is the mean over space.

    Attributes:
        revision: The hub branch, tag or commit.
        size: Resize whole images to this side; 0 resizes and crops as the checkpoint says.
    """

    weights: str = "microsoft/resnet-18"
    tuned: int = EVERYTHING
    revision: str = "main"
    size: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, self, "size")

    def source(self) -> Path:
        required = ("config.json", "preprocessor_config.json")
        return model_folder(self.weights, self.revision, required)

    def network(self) -> Network:
        from transformers import ConvNextImageProcessorPil, ViTImageProcessorPil

        folder, dtype = self.source(), self.compute_dtype
        config = read_config(folder, "resnet", "relu")
        processor = ConvNextImageProcessorPil.from_pretrained(folder)
        stem = partial(ResNetStem, config.embedding_size, pixel_statistics(processor), dtype)
        if self.size:
            processor = ViTImageProcessorPil(size=self.size, resample=processor.resample)
        return Network(
            preprocess=Frames(partial(resize_with, processor), self.frames),
            stem=Part(stem, _conv_names("first", "embedder.embedder")),
            layers=list(_units(config, dtype)),
            end=[Part(SpatialMean, {})],
            file=WeightFile(folder / WEIGHTS, "resnet.", r"classifier\."),
            batch_steps=4,
            per_frame=True,
        )


def _units(config: Any, dtype: str) -> Iterator[Part]:
    inputs = config.embedding_size
    for stage, (width, depth) in enumerate(zip(config.hidden_sizes, config.depths, strict=True)):
        for unit in range(depth):
            stride = 2 if unit == 0 and (stage > 0 or config.downsample_in_first_stage) else 1
            if config.layer_type == "basic":
                convs = [(inputs, width, 3, stride), (width, width, 3, 1)]
            else:
                neck = width // 4
                first, second = (stride, 1) if config.downsample_in_bottleneck else (1, stride)
                convs = [(inputs, neck, 1, first), (neck, neck, 3, second), (neck, width, 1, 1)]
            shortcut = (inputs, width, 1, stride) if inputs != width or stride > 1 else None
            prefix = f"encoder.stages.{stage}.layers.{unit}"
            names = _conv_names("shortcut", f"{prefix}.shortcut")
            for i in range(len(convs)):
                names |= _conv_names(f"convs.{i}", f"{prefix}.layer.{i}")
            yield Part(partial(ResidualUnit, convs, shortcut, dtype), names)
            inputs = width


def _conv_names(path: str, name: str) -> dict[str, str]:
    return {f"{path}.conv": f"{name}.convolution", f"{path}.norm": f"{name}.normalization"}


class ConvNorm(nnx.Module):
    def __init__(self, shape: ConvShape, dtype: str, *, rngs: nnx.Rngs) -> None:
        self.conv = conv2d(*shape, dtype=dtype, rngs=rngs)
        self.norm = BatchNorm(shape[1], rngs=rngs)

    def __call__(self, x: jax.Array, training: Training | None) -> jax.Array:
        return self.norm.normalise(self.conv(x), training)


class ResNetStem(Stage):
    def __init__(self, width: int, pixels: PixelStatistics, dtype: str, *, rngs: nnx.Rngs) -> None:
        self.pixels = nnx.static(pixels)
        self.first = ConvNorm((3, width, 7, 2), dtype, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        maps = nnx.relu(self.first(self.pixels.standardise(x.values), training))
        return Input(nnx.max_pool(maps, (3, 3), (2, 2), padding=((1, 1), (1, 1))))


class ResidualUnit(Stage):
    def __init__(
        self, convs: Sequence[ConvShape], shortcut: ConvShape | None, dtype: str, *, rngs: nnx.Rngs
    ) -> None:
        self.convs = nnx.List([ConvNorm(shape, dtype, rngs=rngs) for shape in convs])
        self.shortcut = None if shortcut is None else ConvNorm(shortcut, dtype, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        first, *others = self.convs
        residual = first(x.values, training)
        for conv in others:
            residual = conv(nnx.relu(residual), training)
        shortcut = x.values if self.shortcut is None else self.shortcut(x.values, training)
        return Input(nnx.relu(residual + shortcut))


class SpatialMean(Stage):
    def __init__(self, *, rngs: nnx.Rngs) -> None:
        """Has no parameters."""

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        return Input(x.values.mean((1, 2)))
