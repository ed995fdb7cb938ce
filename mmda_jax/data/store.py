"""Decodes a data set's raw files once, in parallel and resumably, into a folder of records."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from mmda_jax.core import Sample, UserError
from mmda_jax.data import records
from mmda_jax.data.prepared import FORMAT_VERSION, Prepared, Remark, index_path
from mmda_jax.data.raw import listed
from mmda_jax.storage import atomic, digest, read_json, share_out, sweep, write_json

MAX_SHARDS = 128  # A reader keeps each open, and an interruption loses one per thread.
MAX_THREADS = 16


class Window(NamedTuple):
    """Steps `first` to `stop` of a sound or series. Consecutive windows share one stored copy."""

    whole: Sample
    first: int
    stop: int


class Row(NamedTuple):
    """One sample, with the columns of a `Table`."""

    id: str
    label: int
    subject: str
    recording: str
    start: float
    samples: Mapping[str, Sample | Window]
    split: str = ""


class Job(NamedTuple):
    """A recording to decode.

    Attributes:
        files: The files and folders that `decode` reads.
        decode: Yields rows and remarks. If it raises a `UserError`, the recording is left out.
    """

    name: str
    files: Sequence[Path]
    decode: Callable[[], Iterable[Row | Remark]]


def prepare_store(
    out: Path, name: str, modalities: Sequence[str], jobs: Sequence[Job], recipe: object
) -> Prepared:
    """The jobs' rows, from a folder in `out` that is filled as far as it is not yet.

    Args:
        recipe: All else that the rows depend on, such as sizes and a hash of the labels. With
            the jobs' files it names the folder, so a change in either prepares afresh.
    """
    if not jobs:
        raise UserError(f"The label files of {name} list no sample. Check data.root.")
    inputs = [digest(job.name, [_state(path) for path in job.files]) for job in jobs]
    folder = out / f"prepared-v{FORMAT_VERSION}" / f"{name}-{digest(recipe, modalities, inputs)}"
    count = min(len(jobs), MAX_SHARDS)
    shards = [jobs[i * len(jobs) // count : (i + 1) * len(jobs) // count] for i in range(count)]
    if not (folder / "complete.json").exists():
        (folder / "locks").mkdir(parents=True, exist_ok=True)
        sweep(folder, idle_seconds=3600)
        _fill(folder, name, modalities, shards)
        share_out([(folder / "locks" / "complete", partial(_complete, folder, modalities, count))])
    return Prepared(folder)


def _state(path: Path) -> object:
    """What changes when a file, or one in a folder, is replaced or repaired."""
    if path.is_dir():
        return digest([_state(inner) for inner in listed(path, "*")])
    if not path.exists():
        return None
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns, status.st_mode


def _fill(
    folder: Path, name: str, modalities: Sequence[str], shards: Sequence[Sequence[Job]]
) -> None:
    """Threads suffice, as decoders release the interpreter. They divide work as hosts do."""
    done = sum(len(jobs) for i, jobs in enumerate(shards) if index_path(folder, i).exists())
    progress = tqdm(
        desc=f"Preparing {name}",
        total=sum(map(len, shards)),
        initial=done,
        mininterval=0.2 if sys.stderr.isatty() else 30,
    )
    stopped = threading.Event()

    def watched(jobs: Sequence[Job]) -> Iterator[Job]:
        for job in jobs:
            if stopped.is_set():
                raise InterruptedError
            yield job
            progress.update()

    def fill_shard(i: int) -> None:
        if not index_path(folder, i).exists():
            paths = {m: records.shard_path(folder, m, i, len(shards)) for m in modalities}
            write_json(index_path(folder, i), _write_shard(paths, watched(shards[i])))

    work = [(folder / "locks" / str(i), partial(fill_shard, i)) for i in range(len(shards))]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, MAX_THREADS, len(shards))
    with progress, ThreadPoolExecutor(threads) as pool:
        try:
            for future in as_completed([pool.submit(share_out, work) for _ in range(threads)]):
                future.result()
        finally:
            stopped.set()


class _Column:
    """Writes one modality's records of a shard."""

    def __init__(self, writer: Any) -> None:
        self.writer, self.count = writer, 0
        self._last: object = None
        self._hash = ""

    def add(self, sample: Sample | Window) -> tuple[int, int, int, str]:
        """The sample's record, window and digest."""
        whole, first, stop = sample if isinstance(sample, Window) else (sample, 0, 0)
        if whole is not self._last:
            self.writer.write(records.serialise(whole))
            self._last, self._hash, self.count = whole, digest(whole), self.count + 1
        return self.count - 1, first, stop, digest(self._hash, first, stop)


def _write_shard(paths: Mapping[str, Path], jobs: Iterable[Job]) -> dict[str, Any]:
    """Writes a file per modality and returns the shard's index."""
    rows: list[object] = []
    remarks: list[Remark] = []
    with ExitStack() as stack:
        columns = {}
        for modality, path in paths.items():
            writer = records.shard_writer(stack.enter_context(atomic(path)))
            columns[modality] = _Column(stack.enter_context(closing(writer)))
        for job in jobs:
            rows_before, remarks_before = len(rows), len(remarks)
            try:
                for item in job.decode():
                    if isinstance(item, Remark):
                        remarks.append(item)
                        continue
                    places = [column.add(item.samples[m]) for m, column in columns.items()]
                    rows.append([*item[:5], item.split, places])
            except UserError as error:
                del rows[rows_before:], remarks[remarks_before:]
                reason = "unusable" if all(path.exists() for path in job.files) else "missing"
                remarks.append(Remark(f"Left out, as a file is {reason}", job.name, str(error)))
    return {
        "format_version": FORMAT_VERSION,
        "records": {modality: column.count for modality, column in columns.items()},
        "rows": rows,
        "remarks": remarks,
    }


def _complete(folder: Path, modalities: Sequence[str], shards: int) -> None:
    if (folder / "complete.json").exists():
        return
    counts = [read_json(index_path(folder, i), FORMAT_VERSION)["records"] for i in range(shards)]
    records.write_metadata(folder, {m: [count[m] for count in counts] for m in modalities})
    content = {"format_version": FORMAT_VERSION, "modalities": modalities, "shards": shards}
    write_json(folder / "complete.json", content)
