"""Finding a model's files, on disk or on the Hugging Face hub, and reading its settings."""

import functools
import hashlib
from pathlib import Path
from typing import Any

from mmda_jax.core import UserError

WEIGHTS = "model.safetensors"
# Everything in a Hugging Face folder that can affect an encoder's outputs.
MODEL_FILES = (
    WEIGHTS,
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
)


def model_folder(weights: str, revision: str, required: tuple[str, ...]) -> Path:
    """The folder `weights`, or the download of the hub model of that name."""
    folder = Path(weights).expanduser()
    if not folder.is_dir():
        folder = _download(weights, revision)
    if not (folder / WEIGHTS).is_file():
        raise UserError(
            f"{weights!r} has no {WEIGHTS}. If it has a pytorch_model.bin, put its files in a "
            f"folder, run `mmda convert pytorch_model.bin {WEIGHTS}` there and set `weights` to "
            "that folder."
        )
    for name in required:
        if not (folder / name).is_file():
            raise UserError(f"{weights!r} has no {name}. Copy it from the model's hub page.")
    return folder


@functools.cache
def _download(name: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(MODEL_FILES)))
    except (OSError, ValueError) as error:
        raise _unavailable(name, revision, error) from error


def require_on_hub(name: str, revision: str) -> None:
    """Raises a `UserError` within seconds unless the model is downloaded already or can be."""
    import huggingface_hub as hub

    try:
        if not isinstance(hub.try_to_load_from_cache(name, WEIGHTS, revision=revision), str):
            hub.get_hf_file_metadata(
                hub.hf_hub_url(name, "config.json", revision=revision), timeout=2
            )
    except Exception as error:  # The hub's client raises its HTTP library's errors as they are.
        raise _unavailable(name, revision, error) from error


def _unavailable(name: str, revision: str, error: Exception) -> UserError:
    return UserError(
        f"{name!r} is not a folder and could not be downloaded from the Hugging Face hub at "
        f"revision {revision!r} ({type(error).__name__}). Check the name, or run "
        "`hf download NAME --local-dir FOLDER` on a machine with access and set `weights` to "
        "that folder."
    )


def converted_file(weights: str, origin: str) -> Path:
    """The safetensors file `weights`, converted from a checkpoint published at `origin`."""
    path = Path(weights).expanduser()
    if not path.is_file():
        raise UserError(
            f"`weights` must name a safetensors file, got {weights!r}. Download the authors' "
            f"checkpoint from {origin}, run `mmda convert CHECKPOINT FILE.safetensors` and set "
            "`weights` to that file."
        )
    return path


def read_config(folder: Path, model_type: str, activation: str) -> Any:
    """The folder's transformers config, if it describes a network that is implemented here."""
    from transformers import AutoConfig, PreTrainedConfig

    try:
        fields, _ = PreTrainedConfig.get_config_dict(folder)
    except OSError as error:
        raise UserError(f"{error} Copy it again from the model's hub page.") from error
    expected = {"model_type": model_type}
    expected |= {k: activation for k in ("hidden_act", "feat_extract_activation") if k in fields}
    for key, value in expected.items():
        if fields.get(key) != value:
            raise UserError(
                f"{folder / 'config.json'} has {key}={fields.get(key)!r}, but this encoder needs "
                f"{value!r}. Choose other weights or another encoder."
            )
    return AutoConfig.from_pretrained(folder)


def model_files(source: Path) -> list[Path]:
    """A weight file, or the files of a folder that make up the model."""
    paths = [source] if source.is_file() else [source / name for name in MODEL_FILES]
    return [path for path in paths if path.is_file()]


def content_hash(source: Path) -> str:
    """A hash of a weight file, or of a folder's model files, wherever they lie."""
    total = hashlib.sha256()
    for path in model_files(source):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
