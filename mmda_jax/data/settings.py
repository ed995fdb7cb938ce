"""Where the data is and how it is divided."""

from dataclasses import dataclass

from mmda_jax.core import require, require_choice

SPLITS = {
    "recording": "Whole recordings are assigned at random.",
    "recording_order": "Whole recordings are assigned by time: the earlier ones train.",
    "time": "The early part of each recording trains; the late part is held apart.",
    "frame": "Samples are assigned at random, so one recording feeds both sides.",
}


@dataclass(frozen=True)
class DataSettings:
    """The section `data` of a config.

    Attributes:
        manifest: A CSV file with one row per sample.
        ignored_columns: Columns of the manifest to pass over.
        skip_bad_rows: Leave out, and count, the manifest's rows whose files cannot be read.
        prepare: Instead of a manifest, a Python file whose `prepare(root, out)` returns a `Table`.
        root: The data set's folder, as downloaded.
        noise_root: The folder of the noise recordings that shifts name; by default `root`.
        test_subjects: Tested in every domain of a grid, or adapted to one at a time. If the data
            marks no test rows or targets either, the last fifth of the subjects is taken.
        excluded_subjects: Left out altogether, as the real test subjects are while tuning.
        split: One of `SPLITS`. It separates labelled from unlabelled samples in a grid, and a
            target subject's adaptation samples from its test samples.
        test_share: The share of a target subject that tests.
        validation_share: The share of the labelled source that is held apart, for choosing
            among settings.
        within_subjects: Declares that a grid may test on people whom it trained on.
        thinnest_class: Below 1, each class of a target keeps only a share of its samples, drawn
            between this and 1. It reads their labels, to simulate skewed targets.
        shifts_follow_seed: False gives all seeds the same shifted samples, and so one cache.
        cache_trunks: False runs frozen layers on every batch instead of once per sample.
    """

    manifest: str = ""
    ignored_columns: tuple[str, ...] = ()
    skip_bad_rows: bool = False
    prepare: str = ""
    root: str = ""
    noise_root: str = ""
    test_subjects: tuple[str, ...] = ()
    excluded_subjects: tuple[str, ...] = ()
    split: str = "recording"
    test_share: float = 0.2
    validation_share: float = 0.0
    within_subjects: bool = False
    thinnest_class: float = 1.0
    shifts_follow_seed: bool = True
    cache_trunks: bool = True

    def __post_init__(self) -> None:
        require_choice("split", self.split, SPLITS)
        require(0 < self.test_share < 1, f"test_share is {self.test_share}; use 0 < share < 1.")
        require(0 <= self.validation_share < 1, "validation_share must be in [0, 1).")
        require(0 < self.thinnest_class <= 1, "thinnest_class must be in (0, 1].")
        require(not (self.manifest and self.prepare), "set manifest or prepare, not both.")
        named = self.test_subjects + self.excluded_subjects
        require(
            len(set(named)) == len(named),
            "test_subjects and excluded_subjects name a subject twice between them.",
        )
