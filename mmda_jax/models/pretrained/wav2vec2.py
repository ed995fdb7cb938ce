"""wav2vec 2.0 (Baevski et al., 2020)."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax.core import Input, Sample
from mmda_jax.models.pretrained.audio import AudioSpec, Resampler
from mmda_jax.models.pretrained.files import WEIGHTS, model_folder, read_config
from mmda_jax.models.pretrained.loading import Names, Part, WeightFile, under
from mmda_jax.models.pretrained.network import Network
from mmda_jax.models.pretrained.stage import Stage, Steps, Training, dropout, gelu, layer_norm
from mmda_jax.models.pretrained.transformer import Block, BlockConfig, FinalNorm
from mmda_jax.ops.masked import length_mask, masked_mean, zero_masked
from mmda_jax.ops.precision import widen

_STEM_NAMES = {
    "feature_norm": "feature_projection.layer_norm",
    "projection": "feature_projection.projection",
    "positions.gain": "encoder.pos_conv_embed.conv.weight_g",
    "positions.kernel": "encoder.pos_conv_embed.conv.weight_v",
    "positions.bias": "encoder.pos_conv_embed.conv.bias",
    "norm": "encoder.layer_norm",
}
_BLOCK_NAMES: Names = {
    "qkv": ("attention.q_proj", "attention.k_proj", "attention.v_proj"),
    "out": "attention.out_proj",
    "norm1": "layer_norm",
    "fc1": "feed_forward.intermediate_dense",
    "fc2": "feed_forward.output_dense",
    "norm2": "final_layer_norm",
}
_IGNORED = (
    r"(lm_head|quantizer|project_q|project_hid|projector|classifier)\."
    r"|(masked_spec_embed|layer_weights)$"
)


@dataclass(frozen=True)
class Wav2Vec2(AudioSpec):
    """wav2vec 2.0 on speech.

    Attributes:
        revision: The hub branch, tag or commit.
    """

    model_type: ClassVar[str] = "wav2vec2"

    weights: str = "facebook/wav2vec2-base-960h"
    head: str = "textcnn"
    revision: str = "main"

    def source(self) -> Path:
        required = ("config.json", "preprocessor_config.json")
        return model_folder(self.weights, self.revision, required)

    def network(self) -> Network:
        from transformers import Wav2Vec2FeatureExtractor

        folder = self.source()
        config = read_config(folder, self.model_type, "gelu")
        extractor = Wav2Vec2FeatureExtractor.from_pretrained(folder)
        one_frame = 1
        for kernel, stride in zip(config.conv_kernel[::-1], config.conv_stride[::-1], strict=True):
            one_frame = (one_frame - 1) * stride + kernel
        block = BlockConfig.of(
            config,
            pre_norm=config.do_stable_layer_norm,
            dtype=self.compute_dtype,
            dropout=config.hidden_dropout,
        )
        stem_names = dict(_STEM_NAMES)
        for i in range(len(config.conv_dim)):
            stem_names[f"convs.{i}.conv"] = f"feature_extractor.conv_layers.{i}.conv"
            stem_names[f"convs.{i}.norm"] = f"feature_extractor.conv_layers.{i}.layer_norm"
        final_norm = Part(partial(FinalNorm, block), {"norm": _STEM_NAMES["norm"]})
        resample = Resampler(extractor.sampling_rate, one_frame, self.max_seconds)
        return Network(
            preprocess=Waveform(resample, extractor),
            stem=Part(partial(SpeechStem, config, block), stem_names),
            layers=[self.layer(config, block, i) for i in range(config.num_hidden_layers)],
            end=[final_norm] if block.pre_norm else [],
            file=WeightFile(folder / WEIGHTS, f"{self.model_type}.", _IGNORED),
            batch_steps=4 * extractor.sampling_rate,
        )

    def layer(self, config: Any, block: BlockConfig, index: int) -> Part:
        return Part(partial(Block, block), under(f"encoder.layers.{index}", _BLOCK_NAMES))


@dataclass(frozen=True)
class Waveform:
    """A clip at the model's rate, normalised if its feature extractor says so."""

    resample: Resampler
    extractor: Any

    @property
    def blank(self) -> np.ndarray:
        return np.zeros(self.resample.min_samples, np.float32)

    def steps(self, sample: Sample) -> int:
        return self.resample.length(sample)

    def __call__(self, sample: Sample) -> np.ndarray:
        batch = self.extractor(self.resample(sample), sampling_rate=self.resample.rate)
        return batch["input_values"][0]


class SpeechStem(Stage):
    """Strided convolutions from a waveform to frames, a projection, and positions."""

    def __init__(self, config: Any, block: BlockConfig, *, rngs: nnx.Rngs) -> None:
        channels, dtype = config.conv_dim[-1], block.dtype
        self.convs = nnx.List(
            [StridedConv(config, i, dtype, rngs=rngs) for i in range(len(config.conv_dim))]
        )
        self.feature_norm = layer_norm(channels, block.eps, rngs=rngs)
        self.projection = nnx.Linear(channels, block.width, dtype=dtype, rngs=rngs)
        self.positions = PositionalConv(config, dtype)
        self.norm = None if block.pre_norm else layer_norm(block.width, block.eps, rngs=rngs)
        self.dropout = block.dropout

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        x = Input(x.values[..., None], x.lengths)
        for conv in self.convs:
            x = conv(x)
        frames = widen(self.projection(self.feature_norm(x.values)))
        frames = zero_masked(frames, length_mask(x.lengths, frames.shape[1]))
        frames += gelu(self.positions(frames))
        if self.norm is not None:
            frames = self.norm(frames)
        return Input(dropout(frames, self.dropout, training), x.lengths)

    def steps(self, steps: Steps) -> Steps:
        for conv in self.convs:
            steps = conv.steps(steps)
        return steps


class StridedConv(Stage):
    """An unpadded convolution, the norm that the config gives it, and GELU."""

    def __init__(self, config: Any, index: int, dtype: str, *, rngs: nnx.Rngs) -> None:
        self.span, self.stride = config.conv_kernel[index], config.conv_stride[index]
        channels = config.conv_dim[index]
        self.conv = nnx.Conv(
            config.conv_dim[index - 1] if index else 1,
            channels,
            self.span,
            self.stride,
            padding="VALID",
            use_bias=config.conv_bias,
            dtype=dtype,
            rngs=rngs,
        )
        self.norm: nnx.LayerNorm | TimeNorm | None
        if config.feat_extract_norm == "layer":
            self.norm = layer_norm(channels, rngs=rngs)
        else:
            self.norm = TimeNorm(channels) if index == 0 else None

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        values = widen(self.conv(x.values))
        lengths = None if x.lengths is None else self.steps(x.lengths)
        if isinstance(self.norm, TimeNorm):
            values = self.norm(values, lengths)
        elif self.norm is not None:
            values = self.norm(values)
        return Input(gelu(values), lengths)

    def steps(self, steps: Steps) -> Steps:
        return (steps - self.span) // self.stride + 1


class TimeNorm(nnx.Module):
    """Normalises each channel over a row's real steps, so that padding changes nothing."""

    def __init__(self, channels: int) -> None:
        self.scale = nnx.Param(jnp.ones(channels))
        self.bias = nnx.Param(jnp.zeros(channels))

    def __call__(self, x: jax.Array, lengths: jax.Array | None) -> jax.Array:
        mask = length_mask(lengths, x.shape[1])
        centred = x - masked_mean(x, mask, axis=1)[:, None]
        variance = masked_mean(centred**2, mask, axis=1)[:, None]
        return centred * (jax.lax.rsqrt(variance + 1e-5) * self.scale[...]) + self.bias[...]


class PositionalConv(nnx.Module):
    """A wide grouped convolution whose kernel is normalised tap by tap."""

    def __init__(self, config: Any, dtype: str) -> None:
        width, taps = config.hidden_size, config.num_conv_pos_embeddings
        self.groups = config.num_conv_pos_embedding_groups
        self.dtype = dtype
        self.gain = nnx.Param(jnp.ones((1, 1, taps)))
        self.kernel = nnx.Param(jnp.ones((taps, width // self.groups, width)))
        self.bias = nnx.Param(jnp.zeros(width))

    def __call__(self, x: jax.Array) -> jax.Array:
        # A matrix product, since XLA's gradient of a grouped convolution is over ten times slower
        # on a CPU. Windows of all the taps would fill the memory, so the kernel is applied as
        # pieces of up to 16 taps, whose outputs are shifted and summed.
        rows, steps, _ = x.shape
        taps, channels, _ = self.kernel.shape
        span = math.gcd(taps, 16)
        pieces = taps // span
        kernel = self.kernel[...]
        kernel *= self.gain[...].T * jax.lax.rsqrt((kernel**2).sum((1, 2), keepdims=True))
        kernel = kernel.reshape(pieces, span * channels, self.groups, channels).astype(self.dtype)
        padded = jnp.pad(x.astype(self.dtype), ((0, 0), (taps // 2, (taps - 1) // 2), (0, 0)))
        grouped = padded.reshape(rows, -1, self.groups, channels).transpose(2, 0, 1, 3)
        starts = steps + taps - span
        windows = jnp.concatenate([grouped[:, :, i : i + starts] for i in range(span)], axis=-1)
        outputs = widen(jnp.einsum("grtw,pwgc->grtpc", windows, kernel))
        total = sum(outputs[:, :, p * span : p * span + steps, p] for p in range(pieces))
        return jnp.transpose(total, (1, 2, 0, 3)).reshape(x.shape) + self.bias[...]
