"""A saved model with its preprocessing: from raw files or arrays to class probabilities."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from mmda_jax.core import Input, Inputs, Problems, Sample, UserError, require
from mmda_jax.data.columns import stacked
from mmda_jax.data.manifest import read_manifest
from mmda_jax.data.manifest_files import clip_at
from mmda_jax.data.samples import Samples, layout_of
from mmda_jax.data.table import Table
from mmda_jax.evaluation.spreadsheets import write_csv
from mmda_jax.saved_model import DESCRIPTION, SavedModel
from mmda_jax.training.state import Variables, split

BATCH = 64

log = logging.getLogger(__name__)


class Predictor:
    """Loads a `model` folder.

    A sample is an array, `Audio`, text, the path of a file, or None where it is missing. A
    missing modality is masked, and the others decide.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.saved = SavedModel.load(self.folder)
        self.classes, self.modalities = self.saved.classes, self.saved.modalities
        self.trunks = {name: self.saved.encoder(name).trunk() for name in self.modalities}
        structure, self._variables = split(self.saved.model.classifier)

        def classify(variables: Variables, inputs: Inputs) -> jax.Array:
            return jax.nn.softmax(structure.merge(variables)(inputs))

        self._classify = jax.jit(classify)

    def __call__(self, **sample: Sample | Path | None) -> dict[str, float]:
        """One sample's probability of each class, the likeliest first."""
        (row,) = self.probabilities({name: [x] for name, x in sample.items()})
        return {self.classes[c]: float(row[c]) for c in np.argsort(-row, kind="stable")}

    def probabilities(self, samples: Mapping[str, Samples]) -> np.ndarray:
        """Shape [rows, classes], from each modality's samples. Classes are as in `classes`."""
        return np.concatenate([np.zeros((0, len(self.classes)), "f"), *self._batches(samples)])

    def predict_manifest(self, manifest: str | Path, output: str | Path) -> None:
        """Writes each row's id, class, confidence and probabilities, a batch at a time."""
        manifest, output = Path(manifest).expanduser(), Path(output).expanduser()
        table = read_for(self.saved, manifest, ignored=("label", "subject", "recording", "split"))
        if output.exists():
            with output.open("rb") as file:
                ours = file.readline().startswith(b"id,predicted,confidence,") or not file.tell()
            require(ours, f"{output} exists and holds no predictions. Give another --output.")
        if adapted := sorted(path.parent.name for path in self.folder.glob(f"*/{DESCRIPTION}")):
            log.info(
                "This is the source model; the adapted ones are in its folders %s.",
                ", ".join(adapted),
            )
        write_csv(output, self._rows(table))

    def read(self, name: str, sample: Any) -> Sample | None:
        """A sample, decoded if it is a path, once it is known to be like the training data."""
        expected = self.saved.layouts[name]
        try:
            if isinstance(sample, Path) or (isinstance(sample, str) and expected.kind != "text"):
                sample, layout = clip_at(Path(sample).expanduser(), expected.kind == "audio").read()
                layout.require_like(expected)
            elif sample is not None:
                sample = np.asarray(sample) if isinstance(sample, list | jax.Array) else sample
                layout_of(sample).require_like(expected)
        except UserError as error:
            raise UserError(f"A sample of {name}: {error}") from error
        return sample

    def _rows(self, table: Table) -> Iterator[list[object]]:
        lacking = [name for name in self.modalities if not table.present[name].all()]
        extra = ["missing"] * bool(lacking)
        yield ["id", "predicted", "confidence", *(f"p_{name}" for name in self.classes), *extra]
        rows = (row for batch in self._batches(table.modalities) for row in batch)
        shown = tqdm(rows, total=len(table.ids), leave=False, disable=None, delay=1)
        for i, row in enumerate(shown):
            rounded = row.astype(float).round(7).tolist()
            missing = [" ".join(m for m in lacking if not table.present[m][i])] * bool(lacking)
            yield [str(table.ids[i]), self.classes[row.argmax()], max(rounded), *rounded, *missing]

    def _batches(self, samples: Mapping[str, Samples]) -> Iterator[np.ndarray]:
        require(
            set(samples) == set(self.modalities),
            f"The model reads {', '.join(self.modalities)}, not {', '.join(samples) or 'nothing'}. "
            "Give None for a sample that is missing.",
        )
        counts = {len(column) for column in samples.values()}
        require(len(counts) == 1, "Every modality needs the same number of samples.")
        for start in range(0, min(counts), BATCH):
            rows = range(start, min(start + BATCH, *counts))
            read = {m: [self.read(m, column[i]) for i in rows] for m, column in samples.items()}
            empty = (all(x is None for x in row) for row in zip(*read.values(), strict=True))
            require(not any(empty), "A sample lacks every modality.")
            inputs = {name: self._input(name, column) for name, column in read.items()}
            probabilities = np.asarray(self._classify(self._variables, inputs))[: len(rows)]
            require(
                bool(np.isfinite(probabilities).all()), "The model predicts NaN; check the data."
            )
            yield probabilities

    def _input(self, name: str, samples: Sequence[Any]) -> Input:
        """Rows are filled up to a power of 8, so that few shapes are compiled."""
        given = [x for x in samples if x is not None] or [self.saved.layouts[name].blank()]
        trunk = self.trunks[name]
        arrays = trunk(given) if trunk else [np.asarray(x, np.float32) for x in given]
        if name in self.saved.statistics:
            arrays = [self.saved.statistics[name].standardise(x) for x in arrays]
        shape = self.saved.model.blueprint.shapes[self.modalities.index(name)]
        size = next(size for size in (1, 8, BATCH) if size >= len(samples))
        present: Any = np.array([x is not None for x in samples] + [False] * (size - len(samples)))
        remaining = iter(arrays)
        arrays = [next(remaining) if has else arrays[0] for has in present]
        return stacked(arrays, shape, max(map(len, arrays)))._replace(present=present)


def read_for(model: SavedModel, manifest: Path, ignored: Sequence[str] = ()) -> Table:
    """A manifest's table, once all its rows are known to suit the model."""
    problems = Problems()
    with problems.noting():
        table = read_manifest(
            manifest,
            problems,
            required=model.modalities,
            ignored=ignored,
            classes=model.classes,
            layouts=model.layouts,
        )
    problems.refuse()
    return table
