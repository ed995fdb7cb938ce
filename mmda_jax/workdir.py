"""The work folder: one run at a time, and never a mix of two configs or two data sets."""

import json
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmda_jax.config import flatten
from mmda_jax.core import UserError, require
from mmda_jax.data.features import Features
from mmda_jax.data.table import Table
from mmda_jax.storage import digest, read_json, sweep, write_json

FORMAT_VERSION = 1
# These change no trained weight. What the paths lead to is checked by content.
HARMLESS = {
    *("seeds", "metric", "compare", "cache", "checkpoint_seconds"),
    *("report", "save_model", "probe", "data.manifest", "data.noise_root"),
    *("data.root", "data.prepare", "data.cache_trunks", "format_version"),
}
ADDED = {"braid": {"revotes": 0, "alignment": 0.0}}  # Since 0.1.0.
_HARMLESS_ENDING = ".encoder.gradient_checkpointing"
OUTPUTS = ("model", "curves", "results.json", "predictions.csv", "losses.csv", "report.html")
_REMEDY = "Give another --workdir, or delete that folder to start again."


@contextmanager
def locked(workdir: Path) -> Iterator[None]:
    """Creates the folder and holds its lock, which ends with the process."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(workdir / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise UserError(
            f"Another run is using {workdir}. Wait, or give another --workdir."
        ) from error
    with lock:
        sweep(workdir)
        yield


def record_config(workdir: Path, config: Mapping[str, Any]) -> None:
    """Writes config.json, unless the folder holds work that was done under other settings."""
    path = workdir / "config.json"
    new = json.loads(json.dumps({"format_version": FORMAT_VERSION, **config}))
    if path.exists():
        text = path.read_text(encoding="utf-8", errors="replace")
        require('"format_version"' in text, f"{path} is not from mmda-jax. Give another --workdir.")
        before, now = flatten(_migrated(read_json(path, FORMAT_VERSION))), flatten(new)
        changes = [
            f"  {key}: was {before.get(key)!r}, is now {now.get(key)!r}"
            for key in sorted((before.keys() | now.keys()) - HARMLESS)
            if before.get(key) != now.get(key)
            and not (key.startswith("published.") or key.endswith(_HARMLESS_ENDING))
        ]
        require(
            not changes or not _holds_work(workdir),
            "\n".join([f"{workdir} holds a run with other settings:", *changes, _REMEDY]),
        )
        if changes:
            _forget_curves(workdir)
    else:
        for output in (workdir / name for name in OUTPUTS):
            require(not output.exists(), f"{output} is not from mmda-jax. Give another --workdir.")
    write_json(path, new)


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored config with the settings that its release lacked, at the values that it ran with."""
    return stored | {name: ADDED[name] | stored[name] for name in ADDED.keys() & stored.keys()}


def seed_folder(workdir: Path, seed: int) -> Path:
    """Where one seed's checkpoints are."""
    return workdir / "checkpoints" / f"seed-{seed}"


def record_data(workdir: Path, seed: int, table: Table, features: Features) -> None:
    """Notes what the seed trains on, unless the folder holds work that was done on other data."""
    path, now = seed_folder(workdir, seed) / "data.json", _describe(table, features)
    changes = _differences(read_json(path, FORMAT_VERSION), now) if path.exists() else []
    require(
        not changes or not _holds_work(workdir),
        "\n  ".join([f"The inputs have changed since {workdir} was trained:", *changes])
        + f"\n{_REMEDY}",
    )
    if changes:
        _forget_curves(workdir)
    sweep(path.parent)
    write_json(path, now)


def _describe(table: Table, features: Features) -> dict[str, Any]:
    """A hash of each part of the inputs, and of each sample, to say where they differ."""
    arrays = {
        **{name: getattr(table, name) for name in ("ids", "labels", "subjects", "recordings")},
        **{"start times": table.starts, "splits": table.marks},
        **{f"the conditions of {name}": column for name, column in table.conditions.items()},
        **{f"the modality {name}": column for name, column in table.digests.items()},
    }
    columns = {name: arrays[name].tolist() for name in sorted(arrays)}
    parts = {name: digest(str(column)) for name, column in columns.items()} | {
        "class names": digest(table.classes),
        "pretrained weights or their precision": features.trunks,
        "shifts or noise recordings": features.corruptions,
    }
    rows = (zlib.crc32(str(row).encode()) for row in zip(*columns.values(), strict=True))
    samples = dict(zip(map(str, columns["ids"]), rows, strict=True))
    return {"format_version": FORMAT_VERSION, "parts": parts, "samples": samples}


def _differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    old, new = before["samples"], now["samples"]
    samples = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "altered": [name for name in new if old.get(name, new[name]) != new[name]],
    }
    lines = [
        f"samples {verb} ({len(ids):,}): {', '.join(ids[:5])}{', ...' * (len(ids) > 5)}"
        for verb, ids in samples.items()
        if ids
    ]
    parts = sorted({name for name, _ in before["parts"].items() ^ now["parts"].items()})
    # New or lost samples change every column, so naming the columns would say nothing.
    if parts and old.keys() == new.keys():
        lines.append(f"what differs: {', '.join(parts)}")
    return lines


def _forget_curves(workdir: Path) -> None:
    """A source stage leaves curves here but no checkpoint, and they must not outlive a change."""
    shutil.rmtree(workdir / "curves", ignore_errors=True)


def _holds_work(workdir: Path) -> bool:
    return (workdir / "results.json").exists() or any(workdir.glob("checkpoints/*/*/*/[0-9]*"))
