"""Converting PyTorch checkpoints to safetensors without running code from them."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mmda_jax.core import UserError


def convert_checkpoint(source: Path, target: Path) -> None:
    """Writes the tensors of the PyTorch checkpoint `source`, names unchanged, to `target`."""
    try:
        import torch
        from safetensors.torch import save
    except ImportError as error:
        raise UserError("Converting a checkpoint needs PyTorch: pip install torch") from error

    # Training checkpoints often keep NumPy arrays, such as a sampler's state, beside the weights.
    rebuild = np.empty(0).__reduce__()[0]
    arrays = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    arrays += [type(np.dtype(code)) for code in "?bBhiIlfd"]
    try:
        with torch.serialization.safe_globals(arrays):
            checkpoint = torch.load(source, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}.") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise UserError(
            f"{source} is not a complete PyTorch checkpoint, or holds objects that cannot be "
            "loaded safely. Download it again, or save its `state_dict()` alone."
        ) from error

    if not isinstance(checkpoint, Mapping):
        checkpoint = {}
    for state in (checkpoint.get("state_dict"), checkpoint.get("model"), checkpoint):
        if isinstance(state, Mapping) and state and all(map(torch.is_tensor, state.values())):
            break
    else:
        raise UserError(f"{source} has no state dict at its top or under 'model' or 'state_dict'.")
    # Copied, because safetensors refuses tensors that share memory.
    data = save({name: tensor.contiguous().clone() for name, tensor in state.items()})
    try:
        target.write_bytes(data)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror}.") from error
