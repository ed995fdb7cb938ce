"""Outputs of frozen layers on disk, one file per sample and condition."""

import functools
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from mmda_jax.core import Audio, Sample, Trunk, require
from mmda_jax.storage import atomic, digest, share_out, sweep

FORMAT_VERSION = 1
_PART = 256
_MEASURED = 64
_HELD_BYTES = 128 << 20
_ABANDONED_SECONDS = 600

log = logging.getLogger(__name__)


class TrunkCache:
    """Entry i is the trunk's output for `sample(i)`, stored under `keys[i]`.

    A key covers the sample's content and its corruption, and the folder covers the trunk, so a
    stale entry is never found. Each file appears whole, so runs can share a cache or be killed.
    """

    def __init__(self, root: Path, trunk: Trunk, keys: Sequence[str]) -> None:
        self.trunk = trunk
        self.folder = root / f"trunks-v{FORMAT_VERSION}" / digest(trunk.fingerprint)
        self.paths = [self.folder / key[:2] / f"{key}.npy" for key in keys]

    def fill(self, name: str, sample: Callable[[int], Sample]) -> None:
        """Computes the missing entries, once their size is announced and known to fit."""
        missing = {path: i for i, path in enumerate(self.paths) if not path.exists()}
        if not missing:
            return
        todo = set(missing.values())
        # A size costs a decoding, so a large total is estimated from evenly spaced entries.
        spaced = sorted(todo)[:: -(-len(todo) // _MEASURED)]
        measured = [self.trunk.output_bytes(sample(i)) for i in spaced]
        for folder in {path.parent for path in missing}:
            sweep(folder, _ABANDONED_SECONDS)
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = sum(measured) * len(todo) // len(measured)
        free = shutil.disk_usage(self.folder).free
        amount = f"{len(missing):,} outputs of the {name} trunk, {_bytes(needed)}, in {self.folder}"
        require(
            needed < free,
            f"Cannot cache {amount}: only {_bytes(free)} is free. Set `cache` to a larger disk, "
            "or data.cache_trunks to False.",
        )
        log.info("Caching %s", amount)
        progress = tqdm(total=len(todo), desc=f"{name} trunk", leave=False, disable=None)

        def fill_part(first: int) -> None:
            part = [i for i in range(first, first + _PART) if i in todo]
            wanted = [i for i in part if not self.paths[i].exists()]
            progress.update(len(part) - len(wanted))
            for group in self._groups(wanted, sample):
                self._store(name, group, self.trunk(list(group.values())))
                progress.update(len(group))

        # Every host forms the same parts, and takes those that no other has locked.
        firsts = sorted({i - i % _PART for i in todo})
        with progress:
            share_out(
                (self.folder / f"{self.paths[i].stem}.lock", functools.partial(fill_part, i))
                for i in firsts
            )

    def _groups(
        self, entries: Sequence[int], sample: Callable[[int], Sample]
    ) -> Iterator[dict[int, Sample]]:
        """As many decoded samples at a time as fit, among which the trunk pairs equal lengths."""
        group, size = {}, 0
        for i in entries:
            group[i] = x = sample(i)
            size += np.asarray(x.waveform if isinstance(x, Audio) else x).nbytes
            size += self.trunk.output_bytes(x)
            if size >= _HELD_BYTES or i == entries[-1]:
                yield group
                group, size = {}, 0

    def _store(self, name: str, entries: Iterable[int], outputs: Sequence[np.ndarray]) -> None:
        for i, output in zip(entries, outputs, strict=True):
            require(
                bool(np.isfinite(output).all()),
                f"The {name} trunk gave NaN or infinity; check the data and the weights.",
            )
            with atomic(self.paths[i]) as scratch:
                np.save(scratch, output)

    def read(self, entries: np.ndarray) -> list[np.ndarray]:
        """Memory maps of `entries`."""
        return [np.load(self.paths[i], mmap_mode="r") for i in entries]


def _bytes(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
