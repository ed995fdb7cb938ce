"""Opens a prepared data set as a `Table`, and accounts for what it lacks."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmda_jax.core import UserError
from mmda_jax.data.records import Records
from mmda_jax.data.table import Table
from mmda_jax.storage import read_json, write_text

FORMAT_VERSION = 1
_COLUMNS = ("ids", "labels", "subjects", "recordings", "starts", "splits")
_EXAMPLES = 3


class Remark(NamedTuple):
    """What happened to a sample or recording. The report counts remarks by `what`."""

    what: str
    name: str
    detail: str = ""


def index_path(folder: Path, shard: int) -> Path:
    return folder / "index" / f"{shard:05}.json"


class Prepared:
    """The index of a finished folder. The samples themselves stay on disk.

    Attributes:
        columns: The arrays of a `Table` by name, and per modality its `Records`' two arrays.
    """

    def __init__(self, folder: Path) -> None:
        complete = read_json(folder / "complete.json", FORMAT_VERSION)
        self.folder, self.modalities = folder, complete["modalities"]
        self.remarks: list[Remark] = []
        parts, before = defaultdict(list), dict.fromkeys(self.modalities, 0)
        for shard in range(complete["shards"]):
            index = read_json(index_path(folder, shard), FORMAT_VERSION)
            self.remarks += [Remark(*remark) for remark in index["remarks"]]
            if rows := index["rows"]:
                for i, name in enumerate(_COLUMNS):
                    parts[name].append(np.array([row[i] for row in rows]))
                for m, name in enumerate(self.modalities):
                    places = np.array([row[-1][m][:3] for row in rows])
                    parts[f"{name}.places"].append(places + np.array([before[name], 0, 0]))
                    parts[f"{name}.hashes"].append(np.array([row[-1][m][3] for row in rows], "S"))
            before = {name: count + index["records"][name] for name, count in before.items()}
        if not parts:
            first = "".join(f" {': '.join(remark)}" for remark in self.remarks[:1])
            raise UserError(f"No sample could be prepared; check data.root.{first}")
        self.columns = {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def __getitem__(self, column: str) -> np.ndarray:
        return self.columns[column]

    def leave_out(self, unwanted: np.ndarray, why: str) -> None:
        self.remarks += [Remark(why, name) for name in self["ids"][unwanted]]
        self.columns = {name: column[~unwanted] for name, column in self.columns.items()}

    def table(
        self,
        classes: tuple[str, ...],
        credit: str,
        counts: Mapping[str, tuple[int | np.integer, int]],
        remarks: Sequence[Remark] = (),
    ) -> Table:
        """The samples, with notes on counts and remarks. `remarks.csv` lists every remark.

        Args:
            counts: By what is counted, the number here and the published one.
            remarks: Those that were made before decoding.
        """
        remarks = [*remarks, *self.remarks]
        notes = [*_compare(counts), *_summarise(remarks)]
        if remarks:
            text = io.StringIO()
            csv.writer(text).writerows([Remark._fields, *remarks])
            write_text(self.folder / "remarks.csv", text.getvalue())
            place = Path(*self.folder.parts[-3:], "remarks.csv")
            notes.append(f"The full list, with causes, is under the cache folder, in {place}.")
        return Table(
            ids=self["ids"],
            labels=self["labels"],
            classes=classes,
            subjects=self["subjects"],
            recordings=self["recordings"],
            starts=self["starts"].astype(float),
            modalities={
                name: Records(self.folder, name, self[f"{name}.places"], self[f"{name}.hashes"])
                for name in self.modalities
            },
            credit=credit,
            splits=self["splits"] if (self["splits"] != "").any() else None,
            notes=tuple(notes),
        )


def _compare(counts: Mapping[str, tuple[int | np.integer, int]]) -> Iterable[str]:
    equal = [f"{n:,} {what}" for what, (n, published) in counts.items() if n == published]
    other = [f"{n:,} {what} (published: {p:,})" for what, (n, p) in counts.items() if n != p]
    if equal:
        yield f"Counts that equal the published ones: {', '.join(equal)}."
    if other:
        yield f"Warning: counts differ from the published ones: {', '.join(other)}."


def _summarise(remarks: Iterable[Remark]) -> Iterable[str]:
    names = defaultdict(list)
    for remark in remarks:
        names[remark.what].append(remark.name)
    for what, own in names.items():
        examples = [*own[:_EXAMPLES], "..."] if len(own) > _EXAMPLES else own
        yield f"{what}: {len(own):,} ({', '.join(examples)})."
