"""Synthetic miniatures of the papers' data sets, to try a config before applying for the data.

Each has the official layout, codecs and oddities, and a planted signal in every modality.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmda_jax.core import require, require_choice
from mmda_jax.miniatures import bah, biovid, iemocap, kinetics50, stressid, synthesis, weights
from mmda_jax.storage import atomic, generator

__all__ = ["MINIATURES", "write_miniature"]


class Miniature(NamedTuple):
    """How to write a config's data and weights, and the settings that shrink its run.

    Attributes:
        root: The name that the official download unpacks to.
        encoders: Per modality, a key of `_WEIGHTS` and the encoder's settings to change.
    """

    root: str
    write: Callable[[Path, int], None]
    encoders: Mapping[str, tuple[str, Mapping[str, object]]]
    settings: Mapping[str, object]


_WEIGHTS: dict[str, Callable[[Path], Path]] = {
    "apvit.safetensors": weights.write_apvit,
    "bert": weights.write_bert,
    "cav_mae.safetensors": weights.write_cav_mae,
    "cnn14.safetensors": weights.write_cnn14,
    "resnet": weights.write_resnet,
    "vit": weights.write_vit,
    "wavlm": weights.write_wavlm,
}
_SHORT = {"seeds": "(0,)", "compare": False, "head.hidden": 32}
_SHORT |= {"train.epochs": 4, "train.steps_per_epoch": 15, "train.batch_size": 16}
_SEAL = _SHORT | {"train.optimizer.rate": 0.003}
_MUSACO = _SHORT | {
    "data.test_share": 0.5,
    "disentangle.hidden": 16,
    "disentangle.layers": 1,
    "head.dropout": 0.0,
    "source.epochs": 4,
    "source.steps_per_epoch": 40,
    "source.optimizer.rate": 0.005,
    "train.steps_per_epoch": 3,
}
_PHYSIO = {"physio.encoder.width": 32, "physio.encoder.hidden": 16, "physio.encoder.stride": 16}
_PHYSIO = {f"modalities.{key}": value for key, value in _PHYSIO.items()}
_ONE_TUNED = {"layers": 2, "tuned": 1, "width": 32}
_RESNET = {"video": ("resnet", {"width": 32, "size": 16})}
_VIT = {"video": ("vit", {"width": 32, "layers": 1})}
_BIOVID = _MUSACO | _PHYSIO | {"data.test_subjects": biovid.TARGET}
_STRESSID = _MUSACO | _PHYSIO | {"data.test_subjects": stressid.TARGET}

MINIATURES = {
    "seal_iemocap": Miniature(
        "IEMOCAP_full_release",
        iemocap.write,
        {
            "audio": ("wavlm", _ONE_TUNED | {"max_seconds": 0.4}),
            "video": ("apvit.safetensors", _ONE_TUNED | {"frames": 1}),
            "text": ("bert", _ONE_TUNED | {"max_tokens": 16}),
        },
        _SEAL,
    ),
    "seal_kinetics50": Miniature(
        "Kinetics50",
        kinetics50.write,
        dict.fromkeys(
            ("audio", "video"), ("cav_mae.safetensors", {"layers": 1, "tuned": 0, "width": 32})
        ),
        _SEAL,
    ),
    "musaco_biovid": Miniature("PartA", biovid.write, _RESNET, _BIOVID),
    "musaco_biovid_vit": Miniature("PartA", biovid.write, _VIT, _BIOVID),
    "musaco_stressid": Miniature("StressID Dataset", stressid.write, _RESNET, _STRESSID),
    "musaco_stressid_vit": Miniature("StressID Dataset", stressid.write, _VIT, _STRESSID),
    "musaco_bah": Miniature(
        "data",
        bah.write,
        _RESNET | {"audio": ("cnn14.safetensors", {"width": 32, "layers": 2, "max_seconds": 0.32})},
        _MUSACO | {"data.test_subjects": bah.TARGET, "data.excluded_subjects": bah.OTHER_TARGET},
    ),
}


def write_miniature(name: str, folder: Path, scale: int = 1) -> list[str]:
    """Writes raw data, tiny random weights and noise for the config `name` into a new folder.

    Args:
        scale: Multiplies the number of recordings.

    Returns:
        The arguments of `mmda` that run the config on them.
    """
    require_choice("The miniature", name, MINIATURES)
    require(scale >= 1, f"The scale is {scale}; it must be 1 or more.")
    miniature, folder = MINIATURES[name], folder.expanduser().resolve()
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(is_free, f"{folder} is not empty. Name a new folder for the miniature.")
    settings = {"data.root": folder / miniature.root, **miniature.settings}
    with atomic(folder) as scratch:
        miniature.write(scratch / miniature.root, scale)
        for modality, (file, own) in miniature.encoders.items():
            _WEIGHTS[file](scratch / "weights" / file)
            for key, value in {"weights": folder / "weights" / file, **own}.items():
                settings[f"modalities.{modality}.encoder.{key}"] = value
        if name.startswith("seal"):
            _write_noises(scratch / "noise")
            settings["data.noise_root"] = folder / "noise"
    return [f"--config=configs/{name}.py", *(f"--config.{k}={v}" for k, v in settings.items())]


def _write_noises(folder: Path) -> None:
    """Stereo stand-ins for the five recordings of Kinetics50-C, each duller than the last."""
    for i, name in enumerate(("rain", "crowd", "traffic", "wind", "thunder")):
        white, smoothing = generator(name).normal(0, 0.1, (2, 22_050)), np.ones(3**i) / 3 ** (i / 2)
        noise = np.stack([np.convolve(channel, smoothing, "same") for channel in white], 1)
        synthesis.write_sound(folder / f"{name}.wav", noise, 44_100)
