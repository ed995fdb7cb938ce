"""Seeded inputs, which both sides of a row draw alike."""

from typing import Any

import numpy as np

WIDTH, CLASSES, COMPONENTS, MODALITIES, COLUMNS = 256, 10, 10, 3, 128
RATE = 16_000
WORDS = ("the", "people", "said", "that", "music", "was", "very", "good", "but", "too", "loud")

TUNED, EPOCHS, HIDDEN = 3, 20, 128
# Each pretrained encoder's kind of sample, and its shortest and longest length or side.
PRETRAINED = {
    "bert": ("texts", 8, 32),
    **dict.fromkeys(("wav2vec2", "wavlm", "cnn14"), ("clips", RATE, 3 * RATE)),
    "cav_mae_audio": ("clips", RATE, 10 * RATE),
    **dict.fromkeys(("vit", "resnet", "cav_mae_visual"), ("images", 224, 224)),
    "apvit": ("images", 112, 112),
}

# Each loss's arguments. Gradients are taken for those in capitals. A loss between two sides
# divides the batch between them.
LOSSES = {
    "cross_entropy": "LOGITS labels",
    "entropy": "PROBABILITIES",
    "barber_agakov_bound": "LOGITS labels",
    "task_information_loss": "UNIMODAL labels",
    "domain_information_loss": "UNIMODAL conditions",
    "decorrelation_loss": "FEATURES",
    "pseudo_label_loss": "UNIMODAL LOGITS shifted",
    "identity_confusion_loss": "LOGITS",
    "mmd": "HALF_FEATURES HALF_FEATURES",
    "class_aware_discrepancy": "HALF_FEATURES half_labels HALF_FEATURES half_labels",
    "class_agnostic_loss": "HALF_FEATURES HALF_FEATURES HALF_FEATURES HALF_FEATURES",
    "knife_entropy": "FEATURES WEIGHTS MEANS SCALES",
    "knife_mutual_information": "FEATURES WEIGHTS MEANS SCALES ROW_WEIGHTS ROW_MEANS ROW_SCALES",
    "likelihood_bound": "SCORES",
    "infonce_bound": "PAIRS",
    "nwj_bound": "PAIRS",
    "donsker_varadhan_bound": "PAIRS",
    "gaussian_log_likelihood": "FEATURES FEATURES FEATURES",
    "gaussian_club_bound": "FEATURES FEATURES FEATURES",
    "softmax_club_bound": "LOGITS labels",
    "domain_adversarial_loss": "HALF_SCORES HALF_SCORES",
    "pooled_adversarial_loss": "HALF_SCORES HALF_SCORES probabilities",
    "nuclear_discrepancy": "HALF_LOGITS HALF_LOGITS",
    "f_discrepancy": "HALF_SCORES HALF_SCORES",
    "probabilistic_contrastive_loss": "HALF_LOGITS HALF_LOGITS",
    "supervised_contrastive_loss": "FEATURES labels",
    "mixup_contrastive_loss": "FEATURES labels labels shares",
    "mixup_cross_entropy": "LOGITS labels labels shares",
    "teacher_divergence": "logits LOGITS",
    "transport_loss": "columns COLUMNS plan",
}


def loss_arguments(name: str, batch: int) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """The arrays, and the places of those that get a gradient."""
    rng, kinds = np.random.default_rng(0), LOSSES[name].split()

    def draw(place: int, kind: str) -> np.ndarray:
        rows, kind = batch // 2 if "half_" in kind else batch, kind.removeprefix("half_")
        match kind:
            case "labels":
                return rng.integers(CLASSES, size=rows)
            case "shifted":
                return rng.integers(MODALITIES, size=rows)
            case "conditions":
                return rng.integers(CLASSES, size=(rows, MODALITIES))
            case "shares":
                return rng.random(rows, np.float32)
            case "probabilities":
                return rng.dirichlet(np.ones(CLASSES), rows).astype("f")
            case "plan":
                return np.eye(COLUMNS, dtype="f") / COLUMNS
        mixture = {"weights": (COMPONENTS,), "means": (COMPONENTS, WIDTH)}
        mixture["scales"] = mixture["means"]
        shapes = mixture | {f"row_{key}": (rows, *shape) for key, shape in mixture.items()}
        shapes |= {"scores": (rows,), "pairs": (rows, rows), "logits": (rows, CLASSES)}
        shapes |= {"features": (rows, WIDTH), "columns": (rows, COLUMNS)}
        shapes["unimodal"] = (MODALITIES, rows, CLASSES)
        # Arguments differ in spread, so that no discrepancy between them is near zero.
        spread = 0.1 if "scales" in kind else 1 / (1 + place)
        return spread * rng.standard_normal(shapes[kind], np.float32)

    arrays = [draw(place, kind.lower()) for place, kind in enumerate(kinds)]
    return arrays, tuple(place for place, kind in enumerate(kinds) if kind.isupper())


def batch_of(shape: tuple[int, ...], pixels: bool) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, shape, np.uint8) if pixels else rng.standard_normal(shape, "f")


def pretrained_samples(name: str, count: int, varying: bool = False) -> list[Any]:
    """Raw samples for a pretrained encoder: all of the longest length, or of varying lengths."""
    kind, shortest, longest = PRETRAINED[name]
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest if varying else longest, longest + 1, count)
    if kind == "texts":
        return [" ".join(rng.choice(WORDS, n - 2)) for n in lengths]
    if kind == "clips":
        return [rng.uniform(-1, 1, n).astype("f") for n in lengths]
    return [rng.integers(0, 256, (n, n, 3), np.uint8) for n in lengths]


def described(name: str, count: int, varying: bool = False) -> str:
    """What `pretrained_samples` gives, in words."""
    kind, *lengths = PRETRAINED[name]
    unit, scale = {"texts": ("tokens", 1), "clips": ("s", RATE), "images": ("pixels", 1)}[kind]
    span = " to ".join(f"{n / scale:g}" for n in lengths[not varying :])
    return f"{count} {kind} of {span} {unit}"
