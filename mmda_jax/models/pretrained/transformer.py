"""The transformer block of every pretrained encoder."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Input
from mmda_jax.models.pretrained.stage import Stage, Training, dropout, gelu, layer_norm
from mmda_jax.ops.masked import length_mask
from mmda_jax.ops.unpadded import unpadded_product

Real = jax.Array | None  # The tokens [rows, time] on which dense layers work; None is all.


@dataclass(frozen=True)
class BlockConfig:
    width: int
    heads: int
    hidden: int
    eps: float
    pre_norm: bool
    dtype: str
    qkv_bias: bool = True
    dropout: float = 0.0

    @classmethod
    def of(cls, config: Any, **rest: Any) -> Self:
        """With the sizes of a transformers config, in which all models name them alike."""
        sizes = config.hidden_size, config.num_attention_heads, config.intermediate_size
        return cls(*sizes, config.layer_norm_eps, **rest)


class Block(Stage):
    """Self-attention and an MLP, each with a residual sum and a norm before or after."""

    def __init__(self, config: BlockConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        width, dtype = config.width, config.dtype
        self.norm1 = layer_norm(width, config.eps, rngs=rngs)
        self.qkv = nnx.Linear(width, 3 * width, use_bias=config.qkv_bias, dtype=dtype, rngs=rngs)
        self.out = nnx.Linear(width, width, dtype=dtype, rngs=rngs)
        self.norm2 = layer_norm(width, config.eps, rngs=rngs)
        self.fc1 = nnx.Linear(width, config.hidden, dtype=dtype, rngs=rngs)
        self.fc2 = nnx.Linear(config.hidden, width, dtype=dtype, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        # Skipping the padding repays its longer compilation only over the steps of training.
        skips = training is not None and jax.default_backend() == "cpu"
        real = length_mask(x.lengths, x.values.shape[1]) if skips else None
        return Input(self.feed_forward(self.attend(x, training, real), training, real), x.lengths)

    def attend(self, x: Input, training: Training | None, real: Real = None) -> jax.Array:
        tokens = self.norm1(x.values) if self.config.pre_norm else x.values
        mixed = _attention(*self.query_key_value(tokens, real), self.logit_bias(tokens), x.lengths)
        update = _dense(self.out, mixed.reshape(tokens.shape), real)
        total = x.values + dropout(update, self.config.dropout, training)
        return total if self.config.pre_norm else self.norm1(total)

    def feed_forward(self, x: jax.Array, training: Training | None, real: Real = None) -> jax.Array:
        hidden = gelu(_dense(self.fc1, self.norm2(x) if self.config.pre_norm else x, real))
        update = _dense(self.fc2, hidden, real)
        total = x + dropout(update, self.config.dropout, training)
        return total if self.config.pre_norm else self.norm2(total)

    def query_key_value(
        self, tokens: jax.Array, real: Real = None
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Each of shape [rows, time, heads, head width]."""
        qkv = _dense(self.qkv, tokens, real).reshape(*tokens.shape[:2], 3, self.config.heads, -1)
        return qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2]

    def logit_bias(self, tokens: jax.Array) -> jax.Array | None:
        """What a subclass adds to the scaled logits, shape [rows, heads, time, time]."""
        return None


class FinalNorm(Stage):
    """The LayerNorm that follows pre-norm blocks."""

    def __init__(self, config: BlockConfig, *, rngs: nnx.Rngs) -> None:
        self.norm = layer_norm(config.width, config.eps, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        return Input(self.norm(x.values), x.lengths)


class ClassToken(FinalNorm):
    """An image's feature: its normalised first token."""

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        return Input(self.norm(x.values[:, 0]))


def timm_block_names(prefix: str, norm_suffix: str = "") -> dict[str, str]:
    """The name table of a block in timm's layout, which CAV-MAE and APViT share."""
    return {
        "norm1": f"{prefix}.norm1{norm_suffix}",
        "qkv": f"{prefix}.attn.qkv",
        "out": f"{prefix}.attn.proj",
        "norm2": f"{prefix}.norm2{norm_suffix}",
        "fc1": f"{prefix}.mlp.fc1",
        "fc2": f"{prefix}.mlp.fc2",
    }


def _dense(layer: nnx.Linear, x: jax.Array, real: Real) -> jax.Array:
    if real is None:
        return layer(x)
    tokens, kernel = (a.astype(layer.dtype) for a in (x.reshape(real.size, -1), layer.kernel[...]))
    y = unpadded_product(tokens, kernel, real.ravel()).reshape(*real.shape, -1)
    return y if layer.bias is None else y + layer.bias[...].astype(y.dtype)


def _attention(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    bias: jax.Array | None,
    lengths: jax.Array | None,
) -> jax.Array:
    # Softmax ignores an offset that all keys share, but rounding does not: in the last layer of
    # wav2vec2-base-960h such an offset takes the logits from about 100 to over 10,000.
    key -= key[:, :1]
    head_width = query.shape[-1]
    # cuDNN's fused kernel needs half precision and, to train with a bias, an even length.
    fused = (
        jax.default_backend() == "gpu"
        and query.dtype == jnp.bfloat16
        and bias is None
        and head_width % 8 == 0
        and head_width <= 128
    )
    return jax.nn.dot_product_attention(
        query,
        key,
        value,
        bias,
        key_value_seq_lengths=lengths,
        implementation="cudnn" if fused else "xla",
    )
