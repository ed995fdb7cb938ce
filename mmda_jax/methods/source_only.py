"""No adaptation: SEAL's "direct transfer", and MuSACo's fused and unimodal lower bounds."""

from dataclasses import dataclass, replace
from typing import Any

from mmda_jax.core import Group, Sources, Stage, Update, require_choice
from mmda_jax.methods.common.method import Method, Recipe, bare_model, shared_source_stages
from mmda_jax.methods.common.plans import Pool, uniform_plan
from mmda_jax.methods.common.supervised import supervised
from mmda_jax.models.classifier import Classifier, new_model


@dataclass(frozen=True)
class SourceOnly:
    """`modality` names one modality that predicts alone; empty means all of them, fused."""

    modality: str = ""


def source_stages(settings: SourceOnly, recipe: Recipe, sources: Sources) -> tuple[Stage, ...]:
    names = [modality.name for modality in sources.modalities]
    if settings.modality:
        require_choice("source_only.modality", settings.modality, names)
    if recipe.protocol == "subjects":
        return shared_source_stages(settings, recipe, sources)

    def init(previous: Any, rngs: Any) -> Any:
        if not settings.modality:
            return bare_model(previous, rngs), {}
        m, blueprint = names.index(settings.modality), previous.blueprint
        alone = {settings.modality: previous.classifier.encoders[m]}
        return new_model(alone, replace(blueprint, shapes=blueprint.shapes[m : m + 1]), rngs), {}

    pool = Pool.of(sources.domains)
    shape = recipe.source.shape(len(pool))
    update = Update(supervised, (Group(..., recipe.source.optimizer),))
    plan = uniform_plan(shape, source=pool)
    return (Stage("source_only", settings, recipe.source.epochs, shape[0], init, plan, (update,)),)


def classifier(settings: SourceOnly, model: Any) -> Classifier:
    fused = model.classifier
    if not settings.modality or fused.modalities == (settings.modality,):
        return fused
    m = fused.modalities.index(settings.modality)
    return Classifier({settings.modality: fused.encoders[m]}, model.class_heads[m])


METHOD = Method(
    protocols=("grid", "subjects"),
    defaults=SourceOnly(),
    target_stages=lambda settings, recipe, task: (),
    source_stages=source_stages,
    classifier=classifier,
)
