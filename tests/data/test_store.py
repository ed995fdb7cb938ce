import csv
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from mmda_jax.core import Audio, UserError
from mmda_jax.data import store
from mmda_jax.data.prepared import Prepared, Remark
from mmda_jax.data.store import Job, Row, Window, prepare_store

STORED = Path(__file__).parents[1] / "stored" / "prepared_v1"
WAVE = np.arange(-4, 4, dtype=np.float32) / 4
FRAMES = np.arange(2 * 3 * 4 * 3, dtype=np.uint8).reshape(2, 3, 4, 3)
SERIES = np.arange(12, dtype=np.float32).reshape(6, 2) / 7


def samples(i):
    return {
        "audio": Window(Audio(WAVE, 8000), i, i + 4),
        "video": FRAMES + i,
        "image": FRAMES[i],
        "series": Window(SERIES, i, i + 3),
        "vector": SERIES[i],
        "text": f"café {i}",
    }


def write_every_kind(out):
    """tests/stored/prepared_v1 is a copy of this folder."""
    rows = [Row(f"r{i}", i, "ann", "take", i / 2, samples(i), "test") for i in range(2)]
    job = Job("take", (), lambda: [*rows, Remark("Left out", "r2", "why")])
    return prepare_store(out, "kinds", tuple(samples(0)), [job], None)


@pytest.mark.parametrize("fresh", [True, False])
def test_every_kind_comes_back_unchanged(tmp_path, fresh):
    found = (
        write_every_kind(tmp_path) if fresh else Prepared(shutil.copytree(STORED, tmp_path / "a"))
    )
    table = found.table(("a", "b"), "", {"rows": (2, 2), "takes": (1, 1000)})
    read = {name: column[1] for name, column in table.modalities.items()}
    assert read["text"] == "café 1" and read["audio"].rate == 8000
    arrays = {"video": FRAMES + 1, "image": FRAMES[1], "series": SERIES[1:4], "vector": SERIES[1]}
    for name, expected in arrays.items():
        np.testing.assert_array_equal(read[name], expected, strict=True)
    np.testing.assert_array_equal(read["audio"].waveform, WAVE[1:5], strict=True)
    columns = table.ids, table.labels, table.subjects, table.recordings, table.starts, table.splits
    assert [column[1] for column in columns] == ["r1", 1, "ann", "take", 0.5, "test"]
    assert all(len(set(hashes)) == 2 for hashes in table.digests.values())
    assert table.notes[:3] == (
        "Counts that equal the published ones: 2 rows.",
        "Warning: counts differ from the published ones: 1 takes (published: 1,000).",
        "Left out: 1 (r2).",
    )
    with (found.folder / "remarks.csv").open() as file:
        assert list(csv.DictReader(file)) == [{"what": "Left out", "name": "r2", "detail": "why"}]


def test_tensorflow_datasets_opens_it_without_tensorflow():
    code = (
        "import sys; import tensorflow_datasets as tfds;"
        "print(tfds.builder_from_directory(sys.argv[1]).as_data_source(split='audio')[0]['rate']);"
        "assert 'tensorflow' not in sys.modules"
    )
    assert subprocess.check_output([sys.executable, "-c", code, STORED], text=True) == "8000\n"


def numbered(count, visit=lambda i: None, files=(), steps=1):
    def decode(i):
        yield Row(str(i), 0, "s", str(i), 0.0, {"x": np.full((steps, 1), i, np.float32)})
        visit(i)

    return [Job(str(i), files, partial(decode, i)) for i in range(count)]


def values(prepared):
    return [int(x[0, 0]) for x in prepared.table(("a",), "", {}).modalities["x"]]


@pytest.fixture
def threads(monkeypatch):
    def use(count):
        monkeypatch.setattr(store.os, "sched_getaffinity", lambda _: range(count), raising=False)

    return use


def test_resumes_after_the_last_whole_shard(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(store, "MAX_SHARDS", 4)
    threads(1)

    def interrupt(i):
        if i == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare_store(tmp_path, "n", ["x"], numbered(8, interrupt), None)
    [folder] = (tmp_path / "prepared-v1").iterdir()
    (folder / ".0a1b.array_record-00002-of-00004").write_text("What a killed process leaves.")
    visited = []
    for _ in range(2):
        prepared = prepare_store(tmp_path, "n", ["x"], numbered(8, visited.append), None)
    assert visited == [4, 5, 6, 7] and values(prepared) == list(range(8))


def test_threads_and_runs_decode_side_by_side_and_nothing_twice(tmp_path, threads):
    threads(2)
    visited, together = [], threading.Barrier(4, timeout=30)

    def visit(i):
        visited.append(i)
        together.wait()

    run = partial(prepare_store, tmp_path, "n", ["x"], numbered(4, visit), None)
    with ThreadPoolExecutor(2) as pool:
        results = [future.result() for future in [pool.submit(run), pool.submit(run)]]
    assert sorted(visited) == values(results[0]) == values(results[1]) == [0, 1, 2, 3]


def test_a_changed_file_or_recipe_prepares_afresh(tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/a").write_text("1")

    def folder(recipe):
        return prepare_store(
            tmp_path, "n", ["x"], numbered(1, files=[tmp_path / "raw"]), recipe
        ).folder

    first = folder(1)
    (tmp_path / "raw/.DS_Store").touch()
    assert folder(1) == first != folder(2)
    (tmp_path / "raw/a").write_text("12")
    assert folder(1) != first


def test_a_recording_that_fails_midway_is_left_out_whole(tmp_path):
    def fail(i):
        if i % 2 == 0:
            raise UserError("It is truncated.")

    prepared = prepare_store(tmp_path, "n", ["x"], numbered(4, fail), None)
    assert values(prepared) == [1, 3]
    assert prepared.remarks[0] == ("Left out, as a file is unusable", "0", "It is truncated.")
    with pytest.raises(UserError, match=r"No sample could be prepared.*truncated"):
        prepare_store(tmp_path, "n", ["x"], numbered(1, fail), None)
    with pytest.raises(UserError, match="No sample could be prepared"):
        prepare_store(tmp_path, "n", ["x"], [Job("empty", (), list)], None)


def test_a_damaged_shard_is_named(tmp_path):
    prepared = prepare_store(tmp_path, "n", ["x"], numbered(1), None)
    next(prepared.folder.glob("samples-x.*")).write_bytes(b"cut")
    with pytest.raises(UserError, match="Delete that folder"):
        values(prepared)


def test_samples_are_not_held_in_memory(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(store, "MAX_SHARDS", 1)
    threads(1)
    prepare_store(tmp_path, "imports", ["x"], numbered(1), None)
    tracemalloc.start()
    prepare_store(tmp_path, "n", ["x"], numbered(50, steps=2**18), None)  # 1 MiB each
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20
