"""WavLM (Chen et al., 2022): wav2vec 2.0 with a gated relative position bias."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax.models.pretrained.loading import Part
from mmda_jax.models.pretrained.transformer import Block, BlockConfig
from mmda_jax.models.pretrained.wav2vec2 import Wav2Vec2


@dataclass(frozen=True)
class WavLm(Wav2Vec2):
    """WavLM on speech."""

    model_type: ClassVar[str] = "wavlm"

    weights: str = "microsoft/wavlm-base-plus"

    def layer(self, config: Any, block: BlockConfig, index: int) -> Part:
        names = {
            **super().layer(config, block, index).names,
            "gate": f"encoder.layers.{index}.attention.gru_rel_pos_linear",
            "gate_gain": f"encoder.layers.{index}.attention.gru_rel_pos_const",
            "distances": "encoder.layers.0.attention.rel_attn_embed.weight",
        }
        build = partial(GatedBiasBlock, block, config.num_buckets, config.max_bucket_distance)
        return Part(build, names)


class GatedBiasBlock(Block):
    """A block whose queries each scale a bias that depends on the distance to the key."""

    def __init__(
        self, config: BlockConfig, buckets: int, max_distance: int, *, rngs: nnx.Rngs
    ) -> None:
        super().__init__(config, rngs=rngs)
        self.max_distance = max_distance
        self.gate = nnx.Linear(config.width // config.heads, 8, rngs=rngs)
        self.gate_gain = nnx.Param(jnp.ones((1, config.heads, 1, 1)))
        # All layers share this table, on both sides of any cut, so it is never a parameter.
        self.distances = nnx.Variable(jnp.zeros((buckets, config.heads)))

    def logit_bias(self, tokens: jax.Array) -> jax.Array:
        rows, steps, _ = tokens.shape
        by_head = tokens.reshape(rows, steps, self.config.heads, -1).swapaxes(1, 2)
        gates = nnx.sigmoid(self.gate(by_head).reshape(rows, -1, steps, 2, 4).sum(-1))
        gain = gates[..., :1] * (gates[..., 1:] * self.gate_gain[...] - 1) + 2
        by_offset = self.distances[...][self._buckets(np.arange(1 - steps, steps))].T
        positions = jnp.arange(steps)
        return gain * by_offset[:, positions - positions[:, None] + steps - 1]

    def _buckets(self, offsets: np.ndarray) -> np.ndarray:
        """Per direction: a bucket for each short distance, then logarithmically wider ones."""
        half = self.distances.shape[0] // 2
        exact, distance = half // 2, np.abs(offsets)
        growth = np.log(np.maximum(distance, 1) / exact) / np.log(self.max_distance / exact)
        far = np.minimum((exact + growth * (half - exact)).astype(int), half - 1)
        return half * (offsets > 0) + np.where(distance < exact, distance, far)
