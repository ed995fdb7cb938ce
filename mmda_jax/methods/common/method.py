"""What a method is, and the constructor of the usual one-update stage."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from flax import nnx

from mmda_jax.core import Group, Memo, Objective, Plan, Refresh, Sources, Stage, Task, Update
from mmda_jax.methods.common.plans import Pool, Shape, uniform_plan
from mmda_jax.methods.common.schedule import Schedule
from mmda_jax.methods.common.source_stage import Disentangle, source_stage
from mmda_jax.models.classifier import Classifier, Model


@dataclass(frozen=True)
class Recipe:
    """The settings that all methods in a comparison share.

    Attributes:
        protocol: "grid" or "subjects".
        train: The schedule of the stage that sees the targets.
        source: The schedule of a stage that sees only the sources. In a grid it equals `train`.
        disentangle: The subject setting's source losses.
    """

    protocol: str
    train: Schedule
    source: Schedule
    disentangle: Disentangle

    def shape(self, task: Task) -> Shape:
        """An epoch of `train` passes over the source in a grid, and over a target subject."""
        domains = task.sources.domains if self.protocol == "grid" else task.targets
        return self.train.shape(sum(len(domain.rows) for domain in domains))


@dataclass(frozen=True)
class NoSettings:
    """For a method that has nothing to set."""


def shared_source_stages(settings: object, recipe: Recipe, sources: Sources) -> tuple[Stage, ...]:
    """All methods of the subject setting start from one source model; a grid's start untrained."""
    if recipe.protocol == "grid":
        return ()
    return (source_stage(recipe.disentangle, recipe.source, sources),)


@dataclass(frozen=True)
class Method:
    """A method is a value: its stages, and which part of the trained model predicts.

    Attributes:
        protocols: The settings in which it runs.
        defaults: A frozen dataclass. It becomes the config section of the method's name, and
            the first argument of the three functions.
        source_stages: These never see a target, so their result is stored once and shared.
        oracle: True hands the method its targets with labels, and marks every output.
    """

    protocols: tuple[str, ...]
    defaults: Hashable
    target_stages: Callable[[Any, Recipe, Task], tuple[Stage, ...]]
    source_stages: Callable[[Any, Recipe, Sources], tuple[Stage, ...]] = shared_source_stages
    classifier: Callable[[Any, Any], Classifier] = lambda settings, model: model.classifier
    oracle: bool = False


def bare_model(previous: Model, rngs: nnx.Rngs) -> Model:
    """The previous stage's classifier, without that stage's other parts."""
    return Model(previous.classifier, previous.blueprint)


def adaptation_stage(
    name: str,
    settings: Hashable,
    recipe: Recipe,
    task: Task,
    objective: Objective,
    model: Callable[[Any, nnx.Rngs], nnx.Module] = bare_model,
    *,
    plan: Plan | None = None,
    memo: Memo | None = None,
    refresh: Refresh | None = None,
) -> tuple[Stage]:
    """One stage in which one update trains all parameters on the schedule `recipe.train`.

    Args:
        model: Builds the stage's model from the previous one.
        plan: By default a labelled stream "source" and a stream "target", each drawn uniformly
            from its pooled domains.
    """
    shape = recipe.shape(task)
    source, target = Pool.of(task.sources.domains), Pool.of(task.targets)
    stage = Stage(
        name=name,
        settings=settings,
        epochs=recipe.train.epochs,
        steps_per_epoch=shape[0],
        init=lambda previous, rngs: (model(previous, rngs), memo or {}),
        plan=plan or uniform_plan(shape, source=source, target=target),
        updates=(Update(objective, (Group(..., recipe.train.optimizer),)),),
        refresh=refresh,
    )
    return (stage,)
