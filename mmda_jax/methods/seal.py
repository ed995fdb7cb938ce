"""SEAL: separate task from domain, augment across domains, and pseudo-label the F-targets."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Sources, Stage, Task, require, require_at_least
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.models.layers import Head
from mmda_jax.ops import ring
from mmda_jax.ops.masked import zero_masked


@dataclass(frozen=True)
class Seal:
    """The weights of Eq. 12, and the entries that a bank keeps per condition."""

    augmentation: float = 1.0
    separation: float = 0.5
    decorrelation: float = 5.0
    pseudo_label: float = 0.2
    bank_size: int = 256

    def __post_init__(self) -> None:
        require_at_least(0, self, "augmentation", "separation", "decorrelation", "pseudo_label")
        require_at_least(1, self, "bank_size")


class Bank(nnx.Variable):
    """One modality's recent domain parts: `ring.Rings`, carried by the train state."""


class SealModel(Model):
    """Per modality: a class head on the task part, a condition head on the domain part, a bank."""

    def __init__(self, previous: Model, sources: Sources, bank_size: int, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.task_heads: nnx.List[Head] = nnx.List()
        self.domain_heads: nnx.List[Head] = nnx.List()
        self.banks: nnx.List[Bank] = nnx.List()
        for width, modality in zip(self.classifier.widths, sources.modalities, strict=True):
            task, domain, conditions = width // 2, width - width // 2, len(modality.conditions)
            self.task_heads.append(self.new_head(task, sources.classes, rngs))
            self.domain_heads.append(self.new_head(domain, conditions, rngs))
            self.banks.append(Bank(ring.empty_rings(conditions, bank_size, domain)))


def objective(
    settings: Seal, model: SealModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    source, target = batch.streams["source"], batch.streams["target"]
    conditions = jnp.concatenate([source.conditions, target.conditions])
    z = model.classifier.encode(batch.inputs, rngs)
    u, v = zip(*(jnp.split(z_m, [z_m.shape[1] // 2], 1) for z_m in z), strict=True)
    task_logits = [head(u_m, rngs) for head, u_m in zip(model.task_heads, u, strict=True)]
    domain_logits = [head(v_m, rngs) for head, v_m in zip(model.domain_heads, v, strict=True)]

    for m, bank in enumerate(model.banks):
        bank.set_value(ring.push(bank.get_value(), v[m], conditions[:, m], batch.present[m]))
    banks = [bank.get_value() for bank in model.banks]
    drawn, filled = losses.draw_domain_features(rngs(), banks, len(source.labels))
    drawn = [zero_masked(v_m, source.having(m)) for m, v_m in enumerate(drawn)]
    augmented = losses.augment([source.of(u_m) for u_m in u], drawn)
    fused = model.classifier.fused(jnp.concatenate([jnp.concatenate(z, 1), augmented]), rngs)

    present = None if source.present is None else jnp.stack(batch.present, 1)  # type: ignore[arg-type]
    terms = {
        "task": losses.cross_entropy(source.of(fused), source.labels),
        "augmentation": losses.cross_entropy(fused[len(conditions) :], source.labels, filled),
        "separation": losses.task_information_loss(
            [*map(source.of, task_logits)], source.labels, source.present
        )
        + losses.domain_information_loss(domain_logits, conditions, present),
        "decorrelation": jnp.stack([*map(losses.decorrelation_loss, z, batch.present)]).sum(),
        "pseudo_label": losses.pseudo_label_loss(
            jnp.stack([*map(target.of, task_logits)]),
            target.of(fused),
            target.conditions.argmax(1),
            target.present,
        ),
    }
    return weighted(terms, vars(settings))


def target_stages(settings: Seal, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    require(len(task.sources.modalities) >= 2, "SEAL needs at least two modalities.")

    def model(previous: Model, rngs: nnx.Rngs) -> SealModel:
        return SealModel(previous, task.sources, settings.bank_size, rngs)

    return adaptation_stage("seal", settings, recipe, task, objective, model)


METHOD = Method(("grid",), Seal(), target_stages)
