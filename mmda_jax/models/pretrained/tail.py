"""The trainable end of a pretrained encoder."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Encoder, Input
from mmda_jax.models.layers import Dense, Embedding
from mmda_jax.models.pretrained.stage import Stage, Training
from mmda_jax.models.sequence import LstmHead, MeanHead, TextCnnHead
from mmda_jax.ops.masked import length_mask

HEADS: dict[str, Callable[..., Encoder]] = {
    "textcnn": TextCnnHead,
    "lstm": LstmHead,
    "mean": MeanHead,
    "mean_std": partial(MeanHead, std=True),
}


class TunedStages(nnx.Module):
    """The pretrained stages that train: trunk outputs to features [rows, time, channels].

    With `recompute`, training keeps only each stage's input, and the backward pass runs it again.
    """

    def __init__(self, stages: Sequence[Stage], per_frame: bool, recompute: bool = False) -> None:
        self.stages = nnx.List(stages)
        self.per_frame, self.recompute = per_frame, recompute

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> Input:
        if not self.per_frame:
            return self._run(x, None if rngs is None else Training(rngs))
        rows, steps, *frame = x.values.shape
        mask = length_mask(x.lengths, steps)
        training = None if rngs is None else Training(rngs, None if mask is None else mask.ravel())
        features = self._run(Input(x.values.reshape(-1, *frame)), training).values
        return Input(features.reshape(rows, steps, -1), x.lengths)

    def _run(self, x: Input, training: Training | None) -> Input:
        apply = nnx.remat(_apply) if self.recompute and training else _apply
        for stage in self.stages:
            x = apply(stage, x, training)
        return x


def _apply(stage: Stage, x: Input, training: Training | None) -> Input:
    return stage(x, training)


class SequenceTail(Encoder):
    """The tuned stages, if any, and a new head over time."""

    def __init__(
        self,
        pretrained: TunedStages,
        shape: tuple[int, ...],
        head: str,
        width: int,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.width = width
        self.pretrained = pretrained
        example = jax.ShapeDtypeStruct((1, *shape), jnp.float32)
        features = jax.eval_shape(lambda stages, x: stages(Input(x)).values, pretrained, example)
        self.head = HEADS[head](features.shape[-1], width, rngs=rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        return self.head(self.pretrained(x, rngs), rngs)


class PooledTail(Encoder):
    """Two dense layers and LayerNorm, for a trunk that has pooled over time."""

    def __init__(self, in_features: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.width = width
        self.hidden = Dense(in_features, width, rngs)
        self.dropout = nnx.Dropout(0.1)
        self.embed = Embedding(width, width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        hidden = nnx.relu(self.hidden(x.values))
        return self.embed(self.dropout(hidden, deterministic=rngs is None, rngs=rngs))
