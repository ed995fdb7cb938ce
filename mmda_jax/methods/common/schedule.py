"""How long a stage trains, and with which optimiser."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import optax

from mmda_jax.core import require, require_at_least, require_choice


@dataclass(frozen=True)
class Optimizer:
    """Adam or SGD, as a function of the share of the stage that is done.

    The rate follows that share rather than a step count, so targets of any size share one
    compiled step.

    Attributes:
        final_scale: The rate falls along a cosine to this multiple of itself; 1 keeps it constant.
        pretrained_scale: Multiplies the rate of pretrained layers.
        head_scale: Multiplies the rate of everything outside the encoders.
        momentum: SGD's momentum, or Adam's first decay rate.
        weight_decay: Added to the gradient, as in PyTorch.
        clip_norm: A bound on the gradient's global norm; 0 sets none.
    """

    kind: str = "adam"
    rate: float = 1e-3
    final_scale: float = 1.0
    pretrained_scale: float = 0.1
    head_scale: float = 1.0
    momentum: float = 0.9
    weight_decay: float = 0.0
    clip_norm: float = 0.0

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, ("adam", "sgd"))
        require_at_least(0, self, *(name for name in vars(self) if name != "kind"))
        require(self.momentum < 1, f"momentum is {self.momentum}; it must be below 1.")

    def __call__(self, progress: jax.Array) -> optax.GradientTransformation:
        cosine = (1 + jnp.cos(jnp.pi * progress)) / 2
        rate = self.rate * (self.final_scale + (1 - self.final_scale) * cosine)

        def descend(directions: Any, _: Any) -> Any:
            return {path: -rate * self._scale(path) * d for path, d in directions.items()}

        adam = self.kind == "adam"
        return optax.chain(
            optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity(),
            optax.add_decayed_weights(self.weight_decay) if self.weight_decay else optax.identity(),
            optax.scale_by_adam(self.momentum) if adam else optax.trace(self.momentum),
            optax.stateless(descend),
        )

    def _scale(self, path: str) -> float:
        parts = path.split("/")
        if "pretrained" in parts:
            return self.pretrained_scale
        return 1.0 if "encoders" in parts else self.head_scale


@dataclass(frozen=True)
class Schedule:
    """One stage's length, batch and optimiser.

    Attributes:
        steps_per_epoch: 0 means as many batches as the stage's data fills.
        min_steps_per_epoch: The least that this may come to, so that small data trains enough.
        batch_size: Rows per stream, over all devices together.
    """

    epochs: int = 20
    steps_per_epoch: int = 0
    min_steps_per_epoch: int = 1
    batch_size: int = 48
    optimizer: Optimizer = field(default_factory=Optimizer)

    def __post_init__(self) -> None:
        require_at_least(1, self, "epochs", "batch_size", "min_steps_per_epoch")
        require_at_least(0, self, "steps_per_epoch")

    def shape(self, rows: int) -> tuple[int, int]:
        """The [steps, batch] of an epoch's draws, for a stage with `rows` rows of data."""
        filled = max(math.ceil(rows / self.batch_size), self.min_steps_per_epoch)
        return self.steps_per_epoch or filled, self.batch_size
