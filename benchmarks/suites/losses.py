"""Every loss with its gradient. The twin must give the same value and the same gradient.

Functions that only feed a loss, such as `restyle` and `select_sources`, are timed in the methods'
steps.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax

from benchmarks.harness import Case, Context, Job, side, twin
from benchmarks.inputs import CLASSES, LOSSES, loss_arguments
from mmda_jax import losses
from mmda_jax.losses import Mixture


def _class_aware(*arrays: jax.Array) -> jax.Array:
    intra, inter = partial(losses.class_aware_discrepancy, classes=CLASSES)(*arrays)
    return intra - inter


# Those that need more than a call with the arrays to give one number.
WRAPPED: dict[str, Any] = {
    "class_aware_discrepancy": _class_aware,
    "class_agnostic_loss": lambda *z: losses.class_agnostic_loss(z[:2], z[2:]),
    "entropy": lambda p: losses.entropy(p).mean(),
    "gaussian_log_likelihood": lambda *arrays: losses.gaussian_log_likelihood(*arrays).mean(),
    "knife_entropy": lambda x, *q: losses.knife_entropy(x, Mixture(*q)),
    "knife_mutual_information": lambda x, *q: losses.knife_mutual_information(
        x, Mixture(*q[:3]), Mixture(*q[3:])
    ),
    "likelihood_bound": lambda scores: losses.likelihood_bound(scores, 1.0),
    "pooled_adversarial_loss": lambda source, target, p: losses.pooled_adversarial_loss(
        source, target, losses.entropy_weights(p)
    ),
    "teacher_divergence": lambda *logits: losses.teacher_divergence(*logits).mean(),
    "transport_loss": lambda anchor, drifting, plan: losses.transport_loss(
        losses.column_costs(anchor, drifting), plan
    )[0],
}


def cases(context: Context) -> Iterator[Case]:
    for name in LOSSES:
        for batch in context.size((48, 512, 4096), (48,)):
            yield Case(
                f"`{name}`, value and gradient",
                f"batch {batch:,}",
                side(value_and_gradient, name, batch),
                twin("losses:value_and_gradient", name, batch),
                rounds=3,
                verify=True,
                large=batch > 48,
                target=batch != 512,
            )


def value_and_gradient(context: Context, name: str, batch: int) -> Job:
    arrays, differentiated = loss_arguments(name, batch)
    function = jax.value_and_grad(WRAPPED.get(name) or getattr(losses, name), differentiated)
    compiled, arguments = jax.jit(function), jax.device_put(arrays)

    def job() -> object:
        result = compiled(*arguments)
        result[0].block_until_ready()  # One program's outputs are ready together.
        return result

    return job
