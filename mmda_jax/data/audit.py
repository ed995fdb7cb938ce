"""What is wrong with a split, such as leaks, and what is in it."""

from collections.abc import Iterator

import numpy as np

from mmda_jax.core import UNLABELLED, Domain
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.split import Split, in_natural_order
from mmda_jax.data.table import Table


def split_problems(table: Table, split: Split, data: DataSettings, protocol: str) -> Iterator[str]:
    """Leaks into the scored test samples, and labels that nothing teaches."""
    parts = split.parts
    # A sample that both adapts and tests is declared as such in the results.
    training = np.union1d(parts["source"], np.setdiff1d(parts["target"], parts["test"]))
    scored = parts["test"][table.labels[parts["test"]] != UNLABELLED]

    def shared(keys: np.ndarray, first: np.ndarray) -> Iterator[tuple[str, str, str]]:
        common, i, j = np.intersect1d(keys[first], keys[scored], return_indices=True)
        for key, a, b in zip(common, first[i], scored[j], strict=True):
            if key:
                yield key, table.describe(a), table.describe(b)

    if protocol == "grid" and not data.within_subjects and len(set(table.subjects)) > 1:
        for subject, a, b in shared(table.subjects, parts["source"]):
            yield (
                f"Leak, column subject: {subject} trains ({a}) and tests ({b}). Keep each subject "
                "in one split, or declare this with --config.data.within_subjects=True."
            )
    # These two rules divide a target's own recordings, which the results declare.
    declared = data.split in ("time", "frame")
    others = ~np.isin(table.subjects[training], table.subjects[scored])
    suspects = training[others] if declared else training
    for recording, a, b in shared(table.recordings, suspects):
        yield (
            f"Leak, column recording: {recording} trains ({a}) and tests ({b}). Keep each "
            "recording in one split, or declare this with --config.data.split=time."
        )
    copies = {(a, b): None for keys in table.contents for _, a, b in shared(keys, suspects)}
    for a, b in copies:
        yield f"Leak: {a}, which trains, and {b}, which tests, are copies. Remove one."
    yield from _label_problems(table, split)


def _label_problems(table: Table, split: Split) -> Iterator[str]:
    parts = split.parts
    # A random halving may hide a rare class from the source, which is no fault of the data.
    teachers = np.isin(table.subjects, table.subjects[parts["source"]]) & (table.marks != "test")
    taught = np.setdiff1d(table.labels[teachers], [UNLABELLED])
    if len(taught) < 2:
        yield "The labelled training rows hold fewer than two classes. Check the column label."
    others = np.union1d(parts["target"], parts["test"])
    for label in np.setdiff1d(table.labels[others], [*taught, UNLABELLED]):
        rows = others[table.labels[others] == label]
        yield (
            f"Unknown label, {table.describe(rows[0])}, column label: no training row has "
            f"{table.classes[label]!r}. Correct or empty it (rows affected: {len(rows)})."
        )


def split_notes(table: Table, split: Split) -> list[str]:
    """What a reader should know about the data, short of a problem."""
    notes = [*table.notes, *split.notes]
    for name, _ in split.sources.modalities:
        if missing := int((~table.present[name]).sum()):
            notes.append(f"Samples that lack {name}, which is masked in them: {missing:,}.")
    return notes


def counts(table: Table, split: Split) -> dict[str, list[list[object]]]:
    """Tables, each with a header, of the samples by subject, class and domain."""
    parts = split.parts

    def by(title: str, keys: np.ndarray, names: list[str]) -> list[list[object]]:
        tallies = [
            dict(zip(*np.unique(keys[s], return_counts=True), strict=True)) for s in parts.values()
        ]
        return [[title, *parts], *([name, *(t.get(name, 0) for t in tallies)] for name in names)]

    classes = [*table.classes, "(unlabelled)"]
    domains: dict[str, list[Domain]] = {"source": list(split.sources.domains)}
    domains["target"] = [d for _, holdout in split.tasks for d in holdout.targets]
    domains["test"] = [d for _, holdout in split.tasks for d in holdout.tests]
    sizes = [{d.name: len(d.rows) for d in some} for some in domains.values()]
    names = dict.fromkeys(name for size in sizes for name in size)
    tables = {
        "subject": by("subject", table.subjects, in_natural_order(table.subjects)),
        "class": by("class", np.array(classes)[table.labels], classes),
    }
    if any(domain.shifts for domain in domains["target"]):  # Otherwise domains are subjects.
        rows: list[list[object]] = [[name, *(s.get(name, 0) for s in sizes)] for name in names]
        tables["domain"] = [["domain", *parts], *rows]
    return tables
