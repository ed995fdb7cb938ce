"""A study's runs: where each one lives, and carrying out those that are not finished."""

import copy
import functools
import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ml_collections import ConfigDict

from mmda_jax import __version__
from mmda_jax.config import override
from mmda_jax.core import UserError, require
from mmda_jax.data.table import Table
from mmda_jax.evaluation.results import FORMAT_VERSION, Results
from mmda_jax.experiment import run
from mmda_jax.inputs import load_table
from mmda_jax.settings import Settings, resolve
from mmda_jax.storage import digest, file_name, read_json, share_out, write_text
from mmda_jax.study.definition import Variant

_SCORES_ONLY = {"report": False, "save_model": False, "compare": False}

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    """One variant with one seed. Runs that must give the same scores have the same folder."""

    variant: Variant
    seed: int
    config: ConfigDict
    table: Table
    folder: Path

    def results(self) -> Results | None:
        path = self.folder / "results.json"
        return read_json(path, FORMAT_VERSION) if path.exists() else None

    def failure(self) -> str | None:
        """Why the last attempt failed."""
        path = self.folder / "failure.txt"
        return path.read_text(encoding="utf-8") if path.exists() else None

    def carry_out(self, title: str) -> None:
        """Trains unless finished. A failure is recorded, and does not stop the study."""
        if (self.folder / "results.json").exists():
            return
        log.info("%s: %s, seed %d", title, self.variant.name, self.seed)
        (self.folder / "failure.txt").unlink(missing_ok=True)
        try:
            run(self.config, self.folder, self.table)
        except Exception as error:
            mistake = isinstance(error, UserError)
            reason = str(error) if mistake else f"{type(error).__name__}: {error}"
            log.error("%s failed: %s", title, reason, exc_info=not mistake)
            write_text(self.folder / "failure.txt", reason)
        else:
            shutil.rmtree(self.folder / "checkpoints")


def plan_runs(
    variants: Sequence[Variant], base: ConfigDict, table: Table, workdir: Path
) -> list[Run]:
    """Every variant with the first seed, then with the second, and so on.

    Raises:
        UserError: If a variant's settings are wrong.
    """
    require(bool(variants), "The study has no variants.")
    name, count = Counter(variant.name for variant in variants).most_common(1)[0]
    require(count == 1, f"{count} variants are named {name!r}; give each its own name.")
    tables = {_origin(resolve(base.to_dict())): table}

    @functools.cache
    def edited(table: Table, edit: Callable[[Table], Table] | None) -> tuple[Table, str]:
        table = edit(table) if edit else table
        require(isinstance(table, Table), "edit must return a Table.")
        return table, table.fingerprint()

    def planned(variant: Variant, seed: int) -> Run:
        config = copy.deepcopy(base)
        try:
            require("seeds" not in variant.overrides, "seeds belong to the study, not a variant.")
            override(config, variant.overrides)
            config.update(_SCORES_ONLY, seeds=(seed,))
            settings = resolve(config.to_dict())
            if _origin(settings) not in tables:
                tables[_origin(settings)] = load_table(settings, Path(config.cache))
            data, fingerprint = edited(tables[_origin(settings)], variant.edit)
        except UserError as error:
            raise UserError(f"Variant {variant.name!r}: {error}") from error
        folder = f"{file_name(config.method)}-{seed}-{_key(settings, fingerprint)}"
        return Run(variant, seed, config, data, workdir / "runs" / folder)

    return [planned(variant, seed) for seed in base.seeds for variant in variants]


def _origin(settings: Settings) -> tuple[object, ...]:
    data = settings.data
    return data.manifest, data.prepare, data.root, data.ignored_columns, data.skip_bad_rows


def _key(settings: Settings, fingerprint: str) -> str:
    """A hash of all that decides the scores. The table counts by content, wherever it lies."""
    options = replace(settings.options, cache="", checkpoint_seconds=0.0)
    data = replace(settings.data, manifest="", prepare="", root="", cache_trunks=True)
    parts = (settings.modalities, settings.head, settings.recipe, settings.method_settings)
    return digest(__version__, fingerprint, options, data, parts)[:16]


def carry_out(runs: Sequence[Run], worker: tuple[int, int]) -> None:
    """Does worker I of N's share: every Nth distinct run, from the Ith on."""
    index, count = worker
    share = list({run.folder: run for run in runs}.values())[index::count]
    share_out(
        (
            run.folder.with_suffix(".lock"),
            functools.partial(run.carry_out, f"run {number} of {len(share)}"),
        )
        for number, run in enumerate(share, 1)
    )
