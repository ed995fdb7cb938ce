"""Filling abstract modules from a safetensors file in PyTorch's layout, by name tables."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from safetensors import SafetensorError, safe_open

from mmda_jax.core import UserError
from mmda_jax.models.pretrained.stage import Stage

# From the path of a layer or variable in a stage to its name in the file. Several names are
# concatenated along the output axis, as query, key and value are.
Names = Mapping[str, str | tuple[str, ...]]

_TORCH_LEAVES = {
    "kernel": "weight",
    "embedding": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_OTHER_SPELLINGS = {
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


class Part(NamedTuple):
    """How to build one stage, as `build(rngs=...)`, and where its tensors are in the file."""

    build: Callable[..., Stage]
    names: Names

    def abstract(self) -> Stage:
        """The stage with shapes in place of arrays."""
        return nnx.eval_shape(lambda: self.build(rngs=nnx.Rngs(0)))


class _Slot(NamedTuple):
    """A stage's variable, the tensors that fill it and the shape of each in the file."""

    variable: nnx.Variable
    names: tuple[str, ...]
    shape: tuple[int, ...]
    is_kernel: bool


class WeightFile:
    """A safetensors file, of which only the header is read until a stage is loaded.

    Args:
        path: The file.
        prefix: What a wrapper may have put before the names, such as "bert.".
        ignored: A regular expression for the start of names that no stage needs.
    """

    def __init__(self, path: Path, prefix: str, ignored: str) -> None:
        self.path = path
        self._ignored = re.compile(rf"{ignored}|.*\.num_batches_tracked$")
        try:
            self._file: Any = safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise UserError(
                f"{path} is not a complete safetensors file ({error}). Download it again or, if "
                "it is a PyTorch checkpoint, run `mmda convert` on it."
            ) from error
        stored = self._file.keys()
        self._keys = {_respelt(key.removeprefix(prefix)): key for key in stored}

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self._keys:
            raise self._mismatch(f"lacks the tensor {name!r}")
        return tuple(self._file.get_slice(self._keys[name]).get_shape())

    def check(self, parts: Sequence[Part]) -> None:
        """Raises unless the file holds exactly the tensors of `parts`, in their shapes."""
        unused = dict(self._keys)
        for part in parts:
            for slot in _slots(part.abstract(), part.names):
                for name in slot.names:
                    if self.shape(name) != slot.shape:
                        raise self._mismatch(
                            f"has {self._keys[name]!r} in shape {list(self.shape(name))}, "
                            f"not {list(slot.shape)}"
                        )
                    unused.pop(name, None)
        extra = sorted(key for name, key in unused.items() if not self._ignored.match(name))
        if extra:
            more = f" and {len(extra) - 1} more" if extra[1:] else ""
            raise self._mismatch(f"has the unexpected tensor {extra[0]!r}{more}")

    def load(self, part: Part) -> Stage:
        """The stage with its weights, in float32."""
        stage = part.abstract()
        for slot in _slots(stage, part.names):
            value = np.concatenate([self._file.get_tensor(self._keys[n]) for n in slot.names])
            if slot.is_kernel:  # [out, in, *window] to [*window, in, out]
                value = value.transpose(*range(2, value.ndim), 1, 0)
            slot.variable.set_value(jnp.asarray(value, jnp.float32))
        return stage

    def _mismatch(self, problem: str) -> UserError:
        return UserError(f"{self.path} {problem}. Check that these weights are for this encoder.")


def under(prefix: str, names: Names) -> Names:
    """The table with every name in the file put under `prefix`."""
    return {path: tuple(f"{prefix}.{n}" for n in _each(name)) for path, name in names.items()}


def _each(name: str | tuple[str, ...]) -> tuple[str, ...]:
    return (name,) if isinstance(name, str) else name


def _respelt(name: str) -> str:
    for other, usual in _OTHER_SPELLINGS.items():
        name = name.replace(other, usual)
    return name


def _slots(stage: Stage, table: Names) -> Iterator[_Slot]:
    for keys, variable in nnx.iter_graph(stage):
        if not isinstance(variable, nnx.Variable):
            continue
        path = ".".join(map(str, keys))
        layer, _, leaf = path.rpartition(".")
        if path in table:
            names = _each(table[path])
        else:
            names = tuple(f"{name}.{_TORCH_LEAVES[leaf]}" for name in _each(table[layer]))
        shape = variable.shape
        if leaf == "kernel":
            shape = (shape[-1], shape[-2], *shape[:-2])
        yield _Slot(variable, names, (shape[0] // len(names), *shape[1:]), leaf == "kernel")
