"""From a study and a base config to finished runs, tables and plots."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from ml_collections import ConfigDict

from mmda_jax.config import load_config, override
from mmda_jax.core import require
from mmda_jax.data.table import Table
from mmda_jax.inputs import DEFAULT_CACHE, gather
from mmda_jax.study.definition import Study, load_study
from mmda_jax.study.outputs import write_outputs
from mmda_jax.study.rows import PENDING, gather_rows
from mmda_jax.study.runs import carry_out, plan_runs
from mmda_jax.study.selection import VALIDATION_SHARE, check_rule, hold_out
from mmda_jax.training.devices import keep_compiled_code


def run_study(
    study: Study | str | Path,
    workdir: str | Path | None = None,
    *,
    base: ConfigDict | str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    worker: tuple[int, int] = (0, 1),
    select: str | None = None,
    held_out: Sequence[str | int] = (),
    table: Table | None = None,
) -> str:
    """Does the runs that are not finished, and writes the tables and plots of all that are.

    Args:
        study: Or a file that defines `get_study()`.
        workdir: By default runs/studies/<base>. Studies that share one share their equal runs.
        base: Replaces the study's own base config.
        overrides: Settings by dotted key, applied to the base before the variants are built.
        worker: (I, N) does only the Ith of N shares, counting from 0.
        select: The rule that chooses a variant in each group: "source_validation",
            "information", "held_out" or "oracle".
        held_out: Source subjects to test on, with the real test subjects left out altogether.
        table: The data. By default the base says how to read it.

    Returns:
        The tables as text.

    Raises:
        UserError: If a setting or the data is wrong, or if every run failed.
    """
    require(
        0 <= worker[0] < worker[1], f"worker is {worker[0]}/{worker[1]}; use I/N with 0 <= I < N."
    )
    study = study if isinstance(study, Study) else load_study(study)
    subjects = [str(name) for name in held_out]
    rule = select or ("held_out" if subjects else study.select)
    check_rule(rule, subjects)
    base = study.base if base is None else base
    config = _base_config(study, base, overrides or {})
    stem = "" if isinstance(base, ConfigDict) else Path(base).stem
    study = replace(study, select=rule, title=f"{study.title}: {stem}" if stem else study.title)
    folder = Path(workdir or Path("runs", "studies", stem)).expanduser()
    cache = Path(config.cache or (folder / "cache" if workdir else DEFAULT_CACHE)).expanduser()
    config.cache = str(cache)
    keep_compiled_code(cache / "compiled")

    settings, table, split = gather(config.to_dict(), cache, table)
    with config.unlocked():
        config.modalities, config.by_kind = copy.deepcopy(settings.written["modalities"]), {}
    if subjects:
        hold_out(config, table, split, subjects)
    if "source_validation" in (rule, *study.measures):
        config.data.validation_share = config.data.validation_share or VALIDATION_SHARE
    config.probe = config.probe or "identity_probe" in study.measures

    runs = plan_runs(list(study.variants(config)), config, table, folder)
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    carry_out(runs, worker)
    with FileLock(folder / ".tables.lock"):  # So that the last worker to write has seen the most.
        rows = gather_rows(runs)
        text = write_outputs(study, config, rows, subjects, folder)
    hope = any(row.results or PENDING in row.missing.values() for row in rows)
    require(hope, f"Every run failed.\n\n{text}")
    return text


def _base_config(
    study: Study, base: ConfigDict | str | Path, overrides: Mapping[str, Any]
) -> ConfigDict:
    config = copy.deepcopy(base) if isinstance(base, ConfigDict) else load_config(base)
    require(
        study.protocol in ("", config.protocol),
        f"This study needs a base of the {study.protocol} protocol, not {config.protocol}. "
        "Give another --base.",
    )
    override(config, {"seeds": study.seeds, **study.overrides, **overrides})
    return config
