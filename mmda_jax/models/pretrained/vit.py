"""The Vision Transformer (Dosovitskiy et al., 2021)."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Input
from mmda_jax.models.pretrained.files import WEIGHTS, model_folder, read_config
from mmda_jax.models.pretrained.images import (
    Frames,
    ImageSpec,
    PixelStatistics,
    pixel_statistics,
    resize_with,
)
from mmda_jax.models.pretrained.loading import Names, Part, WeightFile, under
from mmda_jax.models.pretrained.network import Network
from mmda_jax.models.pretrained.stage import Stage, Training, dropout
from mmda_jax.models.pretrained.transformer import Block, BlockConfig, ClassToken

_STEM_NAMES = {
    "patches": "embeddings.patch_embeddings.projection",
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
}
_BLOCK_NAMES: Names = {
    "norm1": "layernorm_before",
    "qkv": ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    "out": "attention.output.dense",
    "norm2": "layernorm_after",
    "fc1": "intermediate.dense",
    "fc2": "output.dense",
}


@dataclass(frozen=True)
class Vit(ImageSpec):
    """ViT on images or frames. A frame's feature is its class token.

    Attributes:
        revision: The hub branch, tag or commit.
    """

    weights: str = "google/vit-base-patch16-224"
    revision: str = "main"

    def source(self) -> Path:
        required = ("config.json", "preprocessor_config.json")
        return model_folder(self.weights, self.revision, required)

    def network(self) -> Network:
        from transformers import ViTImageProcessorPil

        folder = self.source()
        config = read_config(folder, "vit", "gelu")
        processor = ViTImageProcessorPil.from_pretrained(folder)
        block = BlockConfig.of(
            config,
            pre_norm=True,
            dtype=self.compute_dtype,
            qkv_bias=config.qkv_bias,
            dropout=config.hidden_dropout_prob,
        )
        return Network(
            preprocess=Frames(partial(resize_with, processor), self.frames),
            stem=Part(partial(VitStem, config, block, pixel_statistics(processor)), _STEM_NAMES),
            layers=[
                Part(partial(Block, block), under(f"encoder.layer.{i}", _BLOCK_NAMES))
                for i in range(config.num_hidden_layers)
            ],
            end=[Part(partial(ClassToken, block), {"norm": "layernorm"})],
            file=WeightFile(folder / WEIGHTS, "vit.", r"(pooler|classifier)\."),
            batch_steps=2,
            per_frame=True,
        )


class VitStem(Stage):
    def __init__(
        self, config: Any, block: BlockConfig, pixels: PixelStatistics, *, rngs: nnx.Rngs
    ) -> None:
        size, width = config.patch_size, block.width
        self.pixels = nnx.static(pixels)
        self.dropout = block.dropout
        self.patches = nnx.Conv(
            3, width, (size, size), size, padding="VALID", dtype=block.dtype, rngs=rngs
        )
        self.class_token = nnx.Param(jnp.zeros((1, 1, width)))
        self.positions = nnx.Param(jnp.zeros((1, 1 + (config.image_size // size) ** 2, width)))

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        patches = self.patches(self.pixels.standardise(x.values))
        rows, *_, width = patches.shape
        first = jnp.broadcast_to(self.class_token[...], (rows, 1, width))
        tokens = jnp.concatenate([first, patches.reshape(rows, -1, width)], axis=1)
        return Input(dropout(tokens + self.positions[...], self.dropout, training))
