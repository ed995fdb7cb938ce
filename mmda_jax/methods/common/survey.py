"""What a `refresh` reads from whole domains through `infer`, and a way to read fewer rows."""

import jax
import jax.numpy as jnp
import numpy as np

from mmda_jax.core import Inputs
from mmda_jax.models.classifier import Model


def joined_embeddings(model: Model, inputs: Inputs) -> jax.Array:
    """The fused head's input."""
    return jnp.concatenate(model.classifier.encode(inputs), 1)


def probabilities(model: Model, inputs: Inputs) -> jax.Array:
    """The fused head's prediction."""
    return jax.nn.softmax(model.classifier(inputs))


def spread_out(items: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
