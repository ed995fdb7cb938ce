"""The part of every method's model that predicts: one encoder per modality and a fused head."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Encoder, Inputs
from mmda_jax.models.layers import Head, HeadSpec


class Classifier(nnx.Module):
    """Encodes each modality, joins the embeddings in the order of `modalities`, and classifies."""

    def __init__(self, encoders: Mapping[str, Encoder], fused: Head) -> None:
        self.modalities = tuple(encoders)
        self.encoders = nnx.List(encoders.values())
        self.fused = fused

    @property
    def widths(self) -> list[int]:
        return [encoder.width for encoder in self.encoders]

    def encode(self, inputs: Inputs, rngs: nnx.Rngs | None = None) -> list[jax.Array]:
        """Each modality's embeddings, [rows, width]."""
        pairs = zip(self.modalities, self.encoders, strict=True)
        return [encoder(inputs[name], rngs) for name, encoder in pairs]

    def fuse(self, embeddings: Sequence[jax.Array], rngs: nnx.Rngs | None = None) -> jax.Array:
        """Class logits from each modality's embeddings."""
        return self.fused(jnp.concatenate(embeddings, -1), rngs)

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs | None = None) -> jax.Array:
        return self.fuse(self.encode(inputs, rngs), rngs)


class Model(nnx.Module):
    """A classifier in training. Methods subclass it to add their own heads and state."""

    def __init__(self, classifier: Classifier, head_spec: HeadSpec) -> None:
        self.classifier = classifier
        self.head_spec = head_spec

    def new_head(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> Head:
        """A head of the same shape as the fused one."""
        return Head(inputs, outputs, self.head_spec, rngs)


def new_model(
    encoders: Mapping[str, Encoder], classes: int, head_spec: HeadSpec, rngs: nnx.Rngs
) -> Model:
    """The untrained model from which a method's first stage starts."""
    fused = Head(sum(encoder.width for encoder in encoders.values()), classes, head_spec, rngs)
    return Model(Classifier(encoders, fused), head_spec)
