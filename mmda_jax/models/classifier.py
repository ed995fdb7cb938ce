"""The part of every method's model that predicts: one encoder per modality and a fused head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Encoder, Inputs
from mmda_jax.models.layers import Head, HeadSpec
from mmda_jax.ops.masked import zero_masked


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
        """Each modality's embeddings, [rows, width].

        Where a row lacks a modality its embedding is masked, so it adds nothing to the fused head.
        """
        pairs = zip((inputs[name] for name in self.modalities), self.encoders, strict=True)
        return [zero_masked(encoder(x, rngs), x.present) for x, encoder in pairs]

    def fuse(self, embeddings: Sequence[jax.Array], rngs: nnx.Rngs | None = None) -> jax.Array:
        """Class logits from each modality's embeddings."""
        return self.fused(jnp.concatenate(embeddings, -1), rngs)

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs | None = None) -> jax.Array:
        return self.fuse(self.encode(inputs, rngs), rngs)


@dataclass(frozen=True)
class Blueprint:
    """What a method needs to know to add parts to a model.

    Attributes:
        shapes: Per modality, one encoder input's shape, with None for a length that varies.
    """

    head: HeadSpec
    classes: int
    shapes: tuple[tuple[int | None, ...], ...]


class Model(nnx.Module):
    """A classifier in training. Methods subclass it to add their own heads and state."""

    def __init__(self, classifier: Classifier, blueprint: Blueprint) -> None:
        self.classifier = classifier
        self.blueprint = blueprint

    def new_head(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> Head:
        """A head of the same shape as the fused one."""
        return Head(inputs, outputs, self.blueprint.head, rngs)


class CoTrainingModel(Model):
    """A classifier with one more class head per modality."""

    def __init__(self, previous: Model, class_heads: Sequence[Head]) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.class_heads = nnx.List(class_heads)

    def unimodal(self, embeddings: Sequence[jax.Array], rngs: nnx.Rngs | None = None) -> jax.Array:
        """Logits [modalities, rows, classes]."""
        pairs = zip(self.class_heads, embeddings, strict=True)
        return jnp.stack([head(z, rngs) for head, z in pairs])


def new_model(encoders: Mapping[str, Encoder], blueprint: Blueprint, rngs: nnx.Rngs) -> Model:
    """The untrained model from which a method's first stage starts."""
    width = sum(encoder.width for encoder in encoders.values())
    fused = Head(width, blueprint.classes, blueprint.head, rngs)
    return Model(Classifier(encoders, fused), blueprint)


def new_class_heads(model: Model, rngs: nnx.Rngs) -> list[Head]:
    """An untrained class head for each modality's embedding."""
    return [model.new_head(w, model.blueprint.classes, rngs) for w in model.classifier.widths]
