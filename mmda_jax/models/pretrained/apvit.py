"""APViT (Xue et al., 2022): an IR-50 stem, then a transformer that drops its weakest tokens."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax.core import Input
from mmda_jax.models.pretrained.files import converted_file
from mmda_jax.models.pretrained.images import IMAGENET, Frames, ImageSpec
from mmda_jax.models.pretrained.loading import Part, WeightFile
from mmda_jax.models.pretrained.network import Network
from mmda_jax.models.pretrained.stage import BatchNorm, Stage, Training, conv2d
from mmda_jax.models.pretrained.transformer import Block, BlockConfig, ClassToken, timm_block_names
from mmda_jax.ops.precision import widen

_SIDE, _PATCHES, _KEPT_PATCHES = 112, 196, 160
# The stage and index of each unit of the stem. Every stage doubles the channels.
_UNITS = [(stage, unit) for stage, depth in enumerate([3, 4, 14]) for unit in range(depth)]
_UNIT_NAMES = {
    "norm1": "res_layer.0",
    "conv1": "res_layer.1",
    "slopes": "res_layer.2.weight",
    "conv2": "res_layer.3",
    "norm2": "res_layer.4",
    "shortcut": "shortcut_layer.0",
    "shortcut_norm": "shortcut_layer.1",
}
_STEM_NAMES = {
    "conv": "extractor.input_layer.0",
    "norm": "extractor.input_layer.1",
    "slopes": "extractor.input_layer.2.weight",
    "projection": "vit.projs.0",
    "positions": "vit.patch_pos_embed",
    "class_token": "vit.cls_token",
    "class_position": "vit.cls_pos_embed",
} | {
    f"units.{i}.{path}": f"extractor.body.{stage}.{unit}.{name}"
    for i, (stage, unit) in enumerate(_UNITS)
    for path, name in _UNIT_NAMES.items()
}


@dataclass(frozen=True)
class Apvit(ImageSpec):
    """APViT on aligned faces. A layer is a transformer block; a feature is the class token."""

    head: str = "lstm"

    def source(self) -> Path:
        return converted_file(self.weights, "https://github.com/youqingxiaozhua/APViT")

    def network(self) -> Network:
        dtype, file = self.compute_dtype, WeightFile(self.source(), "module.", r"head\.")
        channels, width = (
            file.shape("extractor.input_layer.0.weight")[0],
            file.shape("vit.cls_token")[-1],
        )
        block = BlockConfig(
            width, 8, 3 * width, eps=1e-6, pre_norm=True, dtype=dtype, qkv_bias=False
        )
        return Network(
            preprocess=Frames(resize_face, self.frames),
            stem=Part(partial(FaceStem, channels, width, dtype), _STEM_NAMES),
            layers=[
                Part(partial(kind, block), timm_block_names(f"vit.blocks.{i}"))
                for i, kind in enumerate([Block] * 4 + [PoolingBlock] * 4)
            ],
            end=[Part(partial(ClassToken, block), {"norm": "vit.norm"})],
            file=file,
            batch_steps=2,
            per_frame=True,
        )


def resize_face(image: np.ndarray) -> np.ndarray:
    """Bilinear without antialiasing, as OpenCV resizes; Pillow would smooth."""
    from scipy.ndimage import zoom

    factors = _SIDE / image.shape[0], _SIDE / image.shape[1], 1
    return zoom(image, factors, order=1, mode="nearest", grid_mode=True)


class FaceStem(Stage):
    """Three stages of IR-50, then the strongest patches as tokens behind a class token."""

    def __init__(self, channels: int, width: int, dtype: str, *, rngs: nnx.Rngs) -> None:
        inputs = [channels] + [channels * 2**stage for stage, _ in _UNITS]
        self.conv = conv2d(3, channels, 3, dtype=dtype, rngs=rngs)
        self.norm = BatchNorm(channels, rngs=rngs)
        self.slopes = nnx.Param(jnp.zeros(channels))
        self.units = nnx.List(
            [
                FaceUnit(inputs[i], inputs[i + 1], 2 if unit == 0 else 1, dtype, rngs=rngs)
                for i, (_, unit) in enumerate(_UNITS)
            ]
        )
        self.projection = nnx.Conv(inputs[-1], width, (1, 1), dtype=dtype, rngs=rngs)
        self.positions = nnx.Param(jnp.zeros((1, _PATCHES, width)))
        self.class_token = nnx.Param(jnp.zeros((1, 1, width)))
        self.class_position = nnx.Param(jnp.zeros((1, 1, width)))

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        maps = self.norm.normalise(self.conv(IMAGENET.standardise(x.values)), training)
        maps = nnx.leaky_relu(maps, self.slopes[...])
        for unit in self.units:
            maps = unit(maps, training)
        patches = widen(self.projection(maps)).reshape(len(maps), _PATCHES, -1)
        kept = _keep_best(patches + self.positions[...], jnp.abs(patches).sum(-1), _KEPT_PATCHES)
        first = jnp.tile(self.class_token[...] + self.class_position[...], (len(kept), 1, 1))
        return Input(jnp.concatenate([first, kept], axis=1))


class FaceUnit(nnx.Module):
    def __init__(self, inputs: int, width: int, stride: int, dtype: str, *, rngs: nnx.Rngs) -> None:
        self.stride = stride
        self.norm1 = BatchNorm(inputs, rngs=rngs)
        self.conv1 = conv2d(inputs, width, 3, dtype=dtype, rngs=rngs)
        self.slopes = nnx.Param(jnp.zeros(width))
        self.conv2 = conv2d(width, width, 3, stride, dtype=dtype, rngs=rngs)
        self.norm2 = BatchNorm(width, rngs=rngs)
        self.widens = inputs != width
        if self.widens:
            self.shortcut = conv2d(inputs, width, 1, dtype=dtype, rngs=rngs)
            self.shortcut_norm = BatchNorm(width, rngs=rngs)

    def __call__(self, x: jax.Array, training: Training | None) -> jax.Array:
        hidden = nnx.leaky_relu(self.conv1(self.norm1.normalise(x, training)), self.slopes[...])
        shortcut = x[:, :: self.stride, :: self.stride]
        if self.widens:
            shortcut = self.shortcut_norm.normalise(self.shortcut(shortcut), training)
        return self.norm2.normalise(self.conv2(hidden), training) + shortcut


class PoolingBlock(Block):
    """Between attention and the MLP, drops the tenth of patches with the lowest class logits."""

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        query, key, _ = self.query_key_value(self.norm1(x.values))
        scores = jnp.einsum("rhc,rthc->rt", widen(query[:, 0]), widen(key[:, 1:]))
        tokens = self.attend(x, training)
        kept = _keep_best(tokens[:, 1:], scores, 9 * scores.shape[1] // 10)
        return Input(self.feed_forward(jnp.concatenate([tokens[:, :1], kept], axis=1), training))


def _keep_best(tokens: jax.Array, scores: jax.Array, count: int) -> jax.Array:
    """The `count` tokens with the highest scores, in their original order."""
    best = jnp.sort(jax.lax.top_k(scores, count)[1])
    return jnp.take_along_axis(tokens, best[..., None], axis=1)
