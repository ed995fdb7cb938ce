"""A user's own data: a CSV file with one row per sample."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mmda_jax.core import UNLABELLED, Problems, require
from mmda_jax.data.manifest_files import FileColumn, lists_files
from mmda_jax.data.samples import Layout, Samples
from mmda_jax.data.spreadsheet import numbers, read_sheet
from mmda_jax.data.table import Table

COLUMNS = ("id", "label", "subject", "recording", "split", "start", "end", "text")
MAX_CLASSES = 10_000
_USUAL_MODALITIES = ("audio", "video", "image")


def read_manifest(
    path: Path,
    problems: Problems,
    *,
    required: Collection[str] = (),
    ignored: Collection[str] = (),
    skip_bad_rows: bool = False,
    classes: Sequence[str] | None = None,
    layouts: Mapping[str, Layout] | None = None,
) -> Table:
    """The table of the manifest's sound rows. Every file is decoded once, and none is kept.

    Args:
        problems: Receives what is wrong with the other rows.
        required: The columns that must be there.
        ignored: Columns to pass over, whatever they hold.
        skip_bad_rows: Leave out rows with unreadable files, with a note instead of a problem.
        classes, layouts: Those of a trained model, to which the manifest must conform.

    Raises:
        UserError: If no table can be made. `problems` may then hold the reasons.
    """
    sheet = _Manifest(path, problems, [*COLUMNS, *(layouts or _USUAL_MODALITIES)], ignored)
    for name in required:
        sheet.require_column(name)
    ids, subjects = sheet.ids(), sheet.names("subject")
    labels, classes = sheet.labels(classes)
    splits, (starts, ends) = sheet.splits(), sheet.spans()
    files = sheet.file_columns(starts, ends, layouts, skip_bad_rows)
    modalities: dict[str, Samples] = {name: column.clips for name, column in files.items()}
    if "text" in sheet.cells and (layouts is None or "text" in layouts):
        modalities["text"] = sheet.text()
    require(
        bool(modalities),
        f"{path.name} has no column {' or '.join(layouts)}, which the model reads."
        if layouts
        else f"{path.name} has no modality. Add a column of file paths, or one named text.",
    )
    empty = np.all([[x is None for x in column] for column in modalities.values()], 0)
    for row in np.flatnonzero(empty & sheet.sound):
        sheet.fault(row, "", "it has no file or text. Fill it in, or delete the row.")
    conditions = {name: sheet.conditions(name) for name in modalities}
    recordings = sheet.recordings(subjects, files.values())
    sheet.note_unused()

    keep = np.flatnonzero(sheet.sound)
    require(len(keep) > 0, f"{path.name} has no usable row.")
    return Table(
        ids=ids[keep],
        labels=labels[keep],
        classes=tuple(classes),
        subjects=subjects[keep],
        recordings=recordings[keep],
        starts=np.nan_to_num(starts[keep]),
        modalities={
            name: files[name].samples(keep) if name in files else [column[i] for i in keep.tolist()]
            for name, column in modalities.items()
        },
        splits=splits[keep] if "split" in sheet.cells else None,
        conditions={name: named[keep] for name, named in conditions.items() if any(named)},
        notes=tuple(sheet.notes),
        lines=sheet.lines[keep],
    )


class _Manifest:
    """The sheet's columns as values. A faulty cell is recorded and marks its row as unsound."""

    def __init__(
        self, path: Path, problems: Problems, known: Sequence[str], ignored: Collection[str]
    ) -> None:
        self.path, self.problems = path, problems
        cells, self.separator = read_sheet(path, known, problems)
        self.cells = {name: cells[name].to_numpy() for name in cells if name not in ignored}
        self.lines, self.sound = cells.index.to_numpy(), np.ones(len(cells), bool)
        self.unused = [*cells]
        self.notes: list[str] = []

    def column(self, name: str) -> np.ndarray:
        if name not in self.cells:
            return np.full(len(self.lines), "", object)
        self.unused = [other for other in self.unused if other != name]
        return self.cells[name]

    def place(self, row: int | np.integer, name: str) -> str:
        return f"{self.path.name}, row {self.lines[row]}" + f", column {name}" * bool(name)

    def fault(self, row: int | np.integer, name: str, message: str) -> None:
        self.problems.append(f"{self.place(row, name)}: {message}")
        self.sound[row] = False

    def require_column(self, name: str) -> None:
        if name not in self.cells:
            close = difflib.get_close_matches(name, set(self.cells) - set(COLUMNS), n=1)
            remedy = f"Rename {close[0]}, if that is it." if close else "Add it."
            self.problems.append(f"{self.path.name} lacks the column {name}. {remedy}")

    def ids(self) -> np.ndarray:
        if "id" not in self.cells:
            return np.arange(1, len(self.lines) + 1).astype(str)
        first: dict[str, int] = {}
        for row, name in enumerate(self.column("id")):
            if not name:
                self.fault(row, "id", "it is empty. Give every row an id, or drop the column.")
            elif first.setdefault(name, row) != row:
                line = self.lines[first[name]]
                self.fault(row, "id", f"{name!r} is also the id of row {line}. Make ids unique.")
        return self.column("id").astype(str)

    def names(self, name: str, preferred: Iterable[str] = ()) -> np.ndarray:
        """The column, with one spelling for cells that differ only in case and spaces."""
        cells, spellings = self.column(name), {_key(text): [text] for text in preferred}
        for text, _ in Counter(cells).most_common():
            known = spellings.setdefault(_key(text), [])
            known += [text] * (text not in known)
        for first, *others in spellings.values():
            if others:
                merged = ", ".join(map(repr, others))
                self.notes.append(f"In the column {name}, {merged} was merged into {first!r}.")
        if name == "subject" and name in self.cells:
            for row in np.flatnonzero(cells == ""):
                self.fault(row, name, "it is empty. Name the person, device or site.")
        chosen = {text: texts[0] for texts in spellings.values() for text in texts}
        return np.array([chosen[text] for text in cells], str)

    def labels(self, classes: Sequence[str] | None) -> tuple[np.ndarray, Sequence[str]]:
        names = self.names("label", classes or ()).tolist()
        classes = classes or sorted(set(names) - {""}, key=_key)
        require(
            len(classes) <= MAX_CLASSES,
            f"{self.path.name} has {len(classes):,} labels; the limit is {MAX_CLASSES:,} classes.",
        )
        index = {"": UNLABELLED} | {name: i for i, name in enumerate(classes)}
        for row, name in enumerate(names):
            if name not in index:
                self.fault(row, "label", f"{name!r} is none of {', '.join(classes)}. Correct it.")
        return np.array([index.get(name, UNLABELLED) for name in names]), classes

    def splits(self) -> np.ndarray:
        splits = np.char.lower(self.column("split").astype(str))
        for row in np.flatnonzero(~np.isin(splits, ("train", "test", ""))):
            self.fault(row, "split", f"it is {self.column('split')[row]!r}. Write train or test.")
        return splits

    def amounts(self, name: str) -> np.ndarray:
        """The column as numbers of at least 0, with NaN for empty cells."""
        cells = self.column(name)
        values = numbers(cells, self.separator)
        for row in np.flatnonzero((cells != "") & ~(np.isfinite(values) & (values >= 0))):
            remedy = "Write a plain number from 0, such as 1.5, with one decimal mark throughout."
            self.fault(row, name, f"{cells[row]!r} is not a clear number. {remedy}")
        return values

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        starts, ends = self.amounts("start"), self.amounts("end")
        for row in np.flatnonzero(ends <= np.nan_to_num(starts)):
            self.fault(row, "end", "it is not after start. Both are seconds within the files.")
        return starts, ends

    def text(self) -> list[str | None]:
        cells = self.column("text")
        require(
            not all(cell.lower().endswith(".txt") for cell in cells),
            f"{self.path.name}: the column text names files. Put the text itself in it.",
        )
        return [cell or None for cell in cells]

    def conditions(self, modality: str) -> np.ndarray:
        names = self.names(f"{modality}_condition")
        return np.where(np.char.lower(names) == "clean", "", names)

    def file_columns(
        self,
        starts: np.ndarray,
        ends: np.ndarray,
        layouts: Mapping[str, Layout] | None,
        skip_bad_rows: bool,
    ) -> dict[str, FileColumn]:
        columns, readable, folder = {}, self.sound.copy(), self.path.parent
        timed = ~(ends <= np.nan_to_num(starts))
        starts, ends = np.where(timed, [starts, ends], np.nan)
        skipped: list[str] = []
        for name, cells in self.cells.items():
            wanted = lists_files(cells, folder) if layouts is None else name in layouts
            if name in COLUMNS or not wanted:
                continue
            expected = layouts and layouts[name]
            columns[name] = column = FileColumn(
                name,
                self.column(name),
                folder,
                starts,
                ends,
                self.amounts(f"{name}_rate"),
                expected or None,
            )
            require(
                column.found_any or not any(cells),
                f"{self.path.name}, column {name}: none of its files exists, such as "
                f"{folder / next(filter(None, cells), '')}. Paths start at the manifest's folder. "
                "If this column is no modality, name it in data.ignored_columns.",
            )
            for row, message in sorted(column.faults.items()):
                (skipped if skip_bad_rows else self.problems).append(
                    f"{self.place(row, name)}: {message}"
                )
                self.sound[row] = False
        if skipped:
            count = (readable & ~self.sound).sum()
            self.notes.append(f"Rows left out as unreadable: {count:,}, such as {skipped[0]}")
        return columns

    def recordings(self, subjects: np.ndarray, files: Iterable[FileColumn]) -> np.ndarray:
        """The named recordings. Otherwise windows of one file are one, and other rows are alone."""
        names = self.names("recording").astype(object)
        owners = Counter(name for name, _ in set(zip(names, subjects, strict=True)) if name)
        if 2 * sum(count > 1 for count in owners.values()) > len(owners):
            self.notes.append("Most recording names repeat between subjects, so each has its own.")
            names = np.where(names == "", "", subjects.astype(object) + "/" + names)
        for column in files:
            names = np.where(names == "", column.windowed_files(), names)
        return np.array([name or f"#{row + 1:09}" for row, name in enumerate(names)])

    def note_unused(self) -> None:
        if self.unused:
            self.notes.append(f"Ignored columns: {', '.join(self.unused)}.")


def _key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
