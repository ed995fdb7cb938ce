"""Samples as tensorflow-datasets examples in ArrayRecord shards, with one split per modality.

TensorFlow is not needed to write or read them.
"""

import functools
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmda_jax.core import Audio, Sample, UserError
from mmda_jax.data.samples import Stored, layout_of

_FULL_SCALE = 32768
_KEPT_RECORDS = 4  # Neighbouring samples are often windows of one record.


@functools.cache
def _features() -> Any:
    """One schema for every kind of sample. The fields that a kind does not use are empty."""
    from tensorflow_datasets import features

    return features.FeaturesDict(
        {
            "kind": features.Text(),
            "text": features.Text(),
            "frames": features.Sequence(
                features.Image(shape=(None, None, 3), encoding_format="png")
            ),
            "pcm": features.Tensor(shape=(None,), dtype=np.int16, encoding="bytes"),
            "rate": np.int64,
            "values": features.Tensor(shape=(None,), dtype=np.float32, encoding="bytes"),
            "channels": np.int64,
        }
    )


def serialise(sample: Any) -> bytes:
    """A sample as a record. Sound is rounded to 16 bits; nothing else loses anything."""
    kind = layout_of(sample).kind
    example: dict[str, Any] = {
        "kind": kind,
        "text": sample if kind == "text" else "",
        "frames": [],
        "pcm": np.zeros(0, np.int16),
        "rate": 0,
        "values": np.zeros(0, np.float32),
        "channels": 0,
    }
    if kind == "audio":
        pcm = np.clip((sample.waveform * _FULL_SCALE).round(), -_FULL_SCALE, _FULL_SCALE - 1)
        example |= {"pcm": pcm.astype(np.int16), "rate": sample.rate}
    elif kind in ("image", "video"):
        example["frames"] = [_png(frame) for frame in sample.reshape(-1, *sample.shape[-3:])]
    elif kind != "text":
        example |= {"values": sample.ravel().astype(np.float32), "channels": sample.shape[-1]}
    return _features().serialize_example(example)


def _png(frame: np.ndarray) -> io.BytesIO:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(frame).save(file, "png", compress_level=1)
    file.seek(0)
    return file


def _sample(example: Mapping[str, Any]) -> Sample:
    kind = example["kind"].decode()
    if kind == "text":
        return example["text"].decode()
    if kind == "audio":
        return Audio(example["pcm"].astype(np.float32) / _FULL_SCALE, int(example["rate"]))
    if kind in ("image", "video"):
        array = np.stack(example["frames"])
    else:
        array = example["values"].reshape(-1, example["channels"])
    return array[0] if kind in ("image", "vector") else array


def shard_path(folder: Path, modality: str, shard: int, shards: int) -> Path:
    return folder / f"samples-{modality}.array_record-{shard:05}-of-{shards:05}"


def shard_writer(path: Path) -> Any:
    from array_record.python.array_record_module import ArrayRecordWriter

    return ArrayRecordWriter(str(path), "group_size:1,uncompressed")


def write_metadata(folder: Path, lengths: Mapping[str, Sequence[int]]) -> None:
    """Makes the folder's shards, which hold `lengths` records per modality, a data set."""
    import tensorflow_datasets as tfds

    splits = []
    for modality, counts in lengths.items():
        size = sum(path.stat().st_size for path in folder.glob(f"samples-{modality}.*"))
        splits.append(tfds.core.SplitInfo(modality, list(counts), size))
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=_features(), split_infos=splits, check_data=False
    )


class Records(Stored):
    """One modality of a prepared data set.

    Args:
        places: Per sample, its record and the first and last-plus-one step of its window there,
            shape [samples, 3]. A sample that is the whole record has the window (0, 0).
        hashes: Each sample's digest.
    """

    def __init__(self, folder: Path, modality: str, places: np.ndarray, hashes: np.ndarray) -> None:
        self.folder, self.modality, self.places, self.hashes = folder, modality, places, hashes

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        record, first, stop = self.places[index].tolist()
        try:
            whole = self._read(record)
        except (RuntimeError, OSError) as error:
            raise UserError(f"{self.folder} is damaged ({error}). Delete that folder.") from error
        if first == stop:
            return whole
        if isinstance(whole, Audio):
            return Audio(whole.waveform[first:stop], whole.rate)
        return whole[first:stop]

    def present(self) -> np.ndarray:
        return np.ones(len(self), bool)

    def digests(self) -> list[str]:
        return self.hashes.astype(str).tolist()

    @functools.cached_property
    def _read(self) -> Callable[[int], Any]:
        import grain
        import tensorflow_datasets as tfds

        source = tfds.builder_from_directory(self.folder).as_data_source(split=self.modality)
        return functools.lru_cache(_KEPT_RECORDS)(
            grain.MapDataset.source(source).map(_sample).__getitem__
        )
