"""What XLA's errors mean for the person who started the run."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

from mmda_jax.core import UserError

_LESS_MEMORY = (
    "Set modalities.NAME.encoder.gradient_checkpointing to True for pretrained encoders, or use "
    "more devices; both go on from the checkpoints. Or, in a new --workdir, lower "
    "train.batch_size, source.batch_size or modalities.NAME.encoder.tuned."
)


@contextmanager
def explained() -> Iterator[None]:
    """Raises a `UserError` when memory runs out, and an `OSError` when another host is lost."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:  # JAX raises all three.
        text = str(error).strip().partition("\n")[0]
        exhausted = "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower()
        if exhausted or isinstance(error, MemoryError):
            raise UserError(f"Memory ran out ({text}). {_LESS_MEMORY}") from error
        if jax.process_count() > 1 and any(name in text.lower() for name in ("gloo", "nccl")):
            raise ConnectionError(
                f"Lost contact with another host ({text}). Start all hosts again to go on from "
                "the last checkpoint."
            ) from error
        raise
