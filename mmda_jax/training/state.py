"""A model as plain named arrays, split once so that no step walks the module graph."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from flax import nnx

Variables = dict[str, jax.Array]


class TrainState(NamedTuple):
    """What the jitted step carries.

    Attributes:
        variables: Parameters, batch statistics and banks, by path.
        optimizers: One optax state per update and group.
        step: Steps taken in this stage.
    """

    variables: Variables
    optimizers: list[list[Any]]
    step: jax.Array


@dataclass(frozen=True)
class Structure:
    """Everything about a model but its arrays. Equal structures share compiled code."""

    graph: nnx.GraphDef
    tree: Any
    names: tuple[str, ...]

    def merge(self, variables: Variables) -> Any:
        """A new model that holds `variables`."""
        return nnx.merge(self.graph, self.tree.unflatten(variables[name] for name in self.names))


Parts = tuple[Structure, Variables]


def split(model: nnx.Module) -> Parts:
    """The model's structure and its arrays."""
    graph, state = nnx.split(model)
    variables = by_name(state)
    return Structure(graph, jax.tree.structure(state), tuple(variables)), variables


def parameter_names(model: nnx.Module, chosen: nnx.filterlib.Filter) -> tuple[str, ...]:
    """The paths of the parameters that the filter matches."""
    return tuple(by_name(nnx.state(model, nnx.All(nnx.Param, chosen))))


def by_name(tree: Any) -> Variables:
    """A tree's leaves by their paths, in the tree's order."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
