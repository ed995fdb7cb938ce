"""The settings that all pretrained encoders share."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path

import jax
from flax import nnx

from mmda_jax.core import Encoder, require, require_at_least, require_choice
from mmda_jax.models.pretrained.files import require_on_hub
from mmda_jax.models.pretrained.network import Cut, Network
from mmda_jax.models.pretrained.tail import HEADS, PooledTail, SequenceTail, TunedStages
from mmda_jax.models.pretrained.trunk import POOLS, FrozenTrunk

EVERYTHING = -1
DTYPES = ("auto", "float32", "bfloat16")


@dataclass(frozen=True)
class PretrainedSpec(ABC):
    """A pretrained network, where to cut it, and the head that follows it.

    Attributes:
        weights: A hub name or folder, or for converted checkpoints a safetensors file.
        layers: Keep only the first so many layers; 0 keeps all.
        tuned: Train the last so many kept layers; 0 freezes all and -1 trains the stem too.
        head: How time is reduced: "textcnn", "lstm", "mean" or "mean_std". With `tuned=0` the
            last two are taken in the trunk, which then gives one vector per sample.
        width: The size of the embedding.
        dtype: The precision of the pretrained layers' matrix products. "auto" is bfloat16 on an
            accelerator and float32 on a CPU. Weights are always float32.
        gradient_checkpointing: Recompute the tuned layers' activations in the backward pass. That
            takes less memory and one more forward pass, and trains the same model.
    """

    weights: str = ""
    layers: int = 0
    tuned: int = 3
    head: str = "mean"
    width: int = 256
    dtype: str = "auto"
    gradient_checkpointing: bool = False

    def __post_init__(self) -> None:
        require_at_least(0, self, "layers")
        require_at_least(EVERYTHING, self, "tuned")
        require_at_least(1, self, "width")
        require_choice("head", self.head, HEADS)
        require_choice("dtype", self.dtype, DTYPES)
        if self.layers:
            self._require_layers("tuned", self.layers)

    @abstractmethod
    def source(self) -> Path:
        """The local file or folder that `weights` names, downloaded if need be."""

    def check(self) -> None:
        if hasattr(self, "revision") and not Path(self.weights).expanduser().is_dir():
            require_on_hub(self.weights, self.revision)
        else:
            self.source()

    @abstractmethod
    def network(self) -> Network:
        """The whole network, with no weights loaded."""

    @property
    def standardise(self) -> bool:
        return self._pool is not None

    @property
    def compute_dtype(self) -> str:
        if self.dtype != "auto":
            return self.dtype
        return "float32" if jax.default_backend() == "cpu" else "bfloat16"

    def trunk(self) -> FrozenTrunk:
        irrelevant = ("weights", "revision", "head", "width", "gradient_checkpointing")
        settings = {name: value for name, value in asdict(self).items() if name not in irrelevant}
        settings |= {"network": type(self).__name__, "dtype": self.compute_dtype}
        return FrozenTrunk(self.source, self._cut, settings, self._pool)

    def tail(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> Encoder:
        if self._pool:
            return PooledTail(shape[-1], self.width, rngs=rngs)
        network, _, tuned = self._cut()
        loaded = [network.file.load(part) for part in tuned]
        stages = TunedStages(loaded, network.per_frame, self.gradient_checkpointing)
        return SequenceTail(stages, shape, self.head, self.width, rngs=rngs)

    @property
    def _pool(self) -> str | None:
        return self.head if self.tuned == 0 and self.head in POOLS else None

    def _cut(self) -> Cut:
        network = self.network()
        network.file.check([network.stem, *network.layers, *network.end])
        self._require_layers("layers", len(network.layers))
        kept = network.layers[: self.layers or None]
        self._require_layers("tuned", len(kept))
        parts = [network.stem, *kept, *network.end]
        frozen = {EVERYTHING: 0, 0: len(parts)}.get(self.tuned, 1 + len(kept) - self.tuned)
        return Cut(network, parts[:frozen], parts[frozen:])

    def _require_layers(self, name: str, available: int) -> None:
        value = getattr(self, name)
        require(value <= available, f"{name} is {value}, but there are only {available} layers.")
