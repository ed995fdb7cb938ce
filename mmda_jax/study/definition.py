"""What a study file declares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from mmda_jax.core import require
from mmda_jax.data.table import Table
from mmda_jax.files import load_function
from mmda_jax.methods.registry import METHODS


@dataclass(frozen=True)
class Variant:
    """One row of a study's table.

    Attributes:
        overrides: Settings by dotted key, as after `--config.`.
        group: One variant of each group is chosen, if the study selects.
        x: The variant's place on its group's curve, if it has one.
        edit: Changes the data before the run. It must give the same table every time.
    """

    name: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    group: str = ""
    x: float | None = None
    edit: Callable[[Table], Table] | None = None


@dataclass(frozen=True)
class Study:
    """Variants of one base config, each to be run with every seed.

    Attributes:
        base: The config that is used unless the command names another.
        variants: Builds the rows from the base config, with its modalities filled in.
        protocol: The protocol that the base must have; empty takes either.
        overrides: Settings for all variants. Those on the command line win.
        measures: Entries of a run's `measures` to show as columns.
        select: The default rule that chooses a variant in each group; empty chooses none.
        references: Also show the constant predictor and the base's published scores.
        by_domain: Also give each test domain's score.
        by_epoch: Also plot the pseudo-labels' accuracy in each epoch.
        name: Of the output files. A study file's own name replaces it.
    """

    title: str
    base: str | Path | ConfigDict
    variants: Callable[[ConfigDict], Iterable[Variant]]
    protocol: str = ""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (0, 1, 2, 3)
    measures: tuple[str, ...] = ()
    select: str = ""
    references: bool = False
    by_domain: bool = False
    by_epoch: bool = False
    name: str = "study"


def load_study(path: str | Path) -> Study:
    """The file's `get_study()`."""
    study = load_function(path, "get_study")()
    require(isinstance(study, Study), f"{path}: get_study() must return a Study.")
    return replace(study, name=Path(path).stem)


def every_method(config: ConfigDict) -> list[Variant]:
    """One variant per registered method of the config's protocol, with oracles last."""
    names = [name for name, method in METHODS.items() if config.protocol in method.protocols]
    names.sort(key=lambda name: METHODS[name].oracle)
    return [Variant(name, {"method": name}) for name in names]


def sweep(key: str, values: Sequence[Any], fixed: Mapping[str, Any] | None = None) -> list[Variant]:
    """A group with one variant per value. A key in a method's section also chooses that method."""
    section = key.partition(".")[0]
    shared = ({"method": section} if section in METHODS else {}) | dict(fixed or {})
    variants = []
    for value in values:
        x = None if isinstance(value, bool | str | tuple) else float(value)
        name = f"{key} = {value if x is None else format(x, 'g')}"
        variants.append(Variant(name, shared | {key: value}, group=key, x=x))
    return variants
