"""The work folder: one run at a time, and never a mix of two configs or two data sets."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmda_jax.config import flatten
from mmda_jax.core import UserError, require
from mmda_jax.storage import write_json, write_text

FORMAT_VERSION = 1
# These change no trained weight. What the paths lead to is checked by content.
HARMLESS = {
    *("seeds", "metric", "compare", "cache", "checkpoint_seconds"),
    *("report", "save_model", "probe", "data.manifest", "data.noise_root"),
    *("data.root", "data.prepare", "data.cache_trunks", "format_version"),
}
OUTPUTS = ("model", "results.json", "predictions.csv", "losses.csv", "report.html")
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
        yield


def record_config(workdir: Path, config: Mapping[str, Any]) -> None:
    """Writes config.json, unless the folder holds work that was done under other settings."""
    path = workdir / "config.json"
    new = json.loads(json.dumps({"format_version": FORMAT_VERSION, **config}))
    if path.exists():
        text = path.read_text(encoding="utf-8", errors="replace")
        require('"format_version"' in text, f"{path} is not from mmda-jax. Give another --workdir.")
        before, now = flatten(json.loads(text)), flatten(new)
        changes = [
            f"  {key}: was {before.get(key)!r}, is now {now.get(key)!r}"
            for key in sorted((before.keys() | now.keys()) - HARMLESS)
            if before.get(key) != now.get(key) and not key.startswith("published.")
        ]
        require(
            not changes or not _holds_work(workdir),
            "\n".join([f"{workdir} holds a run with other settings:", *changes, _REMEDY]),
        )
    else:
        for output in (workdir / name for name in OUTPUTS):
            require(not output.exists(), f"{output} is not from mmda-jax. Give another --workdir.")
    write_json(path, new)


def seed_folder(workdir: Path, seed: int, fingerprint: str) -> Path:
    """The folder for one seed's checkpoints, once they are known to be from the same data."""
    folder = workdir / "checkpoints" / f"seed-{seed}"
    record = folder / "fingerprint.txt"
    require(
        not (record.exists() and _holds_work(workdir)) or record.read_text() == fingerprint,
        f"The data, a noise recording or the pretrained weights have changed since {workdir} "
        f"was trained. {_REMEDY}",
    )
    write_text(record, fingerprint)
    return folder


def _holds_work(workdir: Path) -> bool:
    return (workdir / "results.json").exists() or any(workdir.glob("checkpoints/*/*/*/[0-9]*"))
