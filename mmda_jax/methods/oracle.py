"""The upper bound that reads target labels.

In a grid it trains on the source and the labelled F-targets; U-targets stay unseen. In the subject
setting it fine-tunes the source model on the target subject.
"""

from mmda_jax.core import Stage, Task
from mmda_jax.methods.common.method import Method, NoSettings, Recipe, adaptation_stage
from mmda_jax.methods.common.plans import Pool, uniform_plan
from mmda_jax.methods.common.supervised import supervised


def target_stages(settings: NoSettings, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    target_alone = uniform_plan(recipe.shape(task), target=Pool.of(task.targets))
    plan = target_alone if recipe.protocol == "subjects" else None
    return adaptation_stage("oracle", settings, recipe, task, supervised, plan=plan)


METHOD = Method(("grid", "subjects"), NoSettings(), target_stages, oracle=True)
