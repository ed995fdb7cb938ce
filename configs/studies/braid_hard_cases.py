"""Braid beside no adaptation where adapting can do harm. The base's modalities must be arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mmda_jax import Table
from mmda_jax.study import Study, Variant

# With these settings a shift changes nothing.
NO_SHIFT = {"sensor_noise": ("scale", 0.0), "rotation": ("degrees", 0.0)}


def first_channels(table: Table) -> Table:
    """Three channels of each modality: in dsads, the torso, whose gyroscope confuses postures."""
    return replace(
        table, modalities={m: np.asarray(x)[..., :3] for m, x in table.modalities.items()}
    )


def last_as_noise(table: Table) -> Table:
    name = max(table.modalities)
    noise = np.random.default_rng(0).standard_normal(np.shape(table.modalities[name]), np.float32)
    return replace(table, modalities={**table.modalities, name: noise})


def mixed_subjects(table: Table) -> Table:
    """Deals each class's samples to subjects at random, so that no subject differs."""
    order, rng = np.arange(len(table.ids)), np.random.default_rng(0)
    for label in np.unique(table.labels):
        order[table.labels == label] = rng.permutation(order[table.labels == label])
    return replace(table, modalities={m: np.asarray(x)[order] for m, x in table.modalities.items()})


def variants(config: ConfigDict) -> list[Variant]:
    unshifted: dict[str, Any] = {
        f"modalities.{name}.shifts.{condition}.{NO_SHIFT[shift.kind][0]}": NO_SHIFT[shift.kind][1]
        for name, modality in config.modalities.items()
        for condition, shift in modality.shifts.items()
    }
    cases = [
        Variant("skewed", {"data.thinnest_class": 0.1}),
        Variant("three channels", edit=first_channels),
        Variant("a noise modality", edit=last_as_noise),
        Variant("no shift", unshifted, edit=None if unshifted else mixed_subjects),
    ]
    return [
        replace(case, name=f"{case.name}: {method}", overrides={**case.overrides, "method": method})
        for case in cases
        for method in ("source_only", "braid")
    ]


def get_study() -> Study:
    return Study("Braid's hard cases", "configs/seal_watch.py", variants)
