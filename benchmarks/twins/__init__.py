"""The same work in idiomatic eager PyTorch. Nothing here imports JAX."""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.harness import Context, Job


def use_device(context: Context) -> None:
    """New tensors go to the GPU if JAX has one, and multiply there in TF32, as JAX's do."""
    if context.gpu:
        torch.set_default_device("cuda")
        torch.set_float32_matmul_precision("high")


def compiled(context: Context, function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function) if context.compiled else function


def waiting(context: Context, job: Job) -> Job:
    """The job, returning only once the device has finished it."""

    def waited() -> object:
        result = job()
        torch.cuda.synchronize()
        return result

    return waited if context.gpu else job
