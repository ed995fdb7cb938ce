"""The package's tiny models with random weights, and a way to spoil them."""

from safetensors.numpy import load_file, save_file

from mmda_jax.miniatures.weights import *  # noqa: F403


def edit_tensors(folder, edit):
    """Replaces the folder's tensors, a dict by name, with `edit(tensors)`."""
    path = folder / "model.safetensors"
    save_file(edit({name: x.copy() for name, x in load_file(path).items()}), path)
