"""The CSV files of a run."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmda_jax.evaluation.outcomes import Outcome
from mmda_jax.storage import atomic


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes rows so that a spreadsheet takes no text for a formula."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky else cell


def prediction_rows(outcomes: Sequence[Outcome], classes: Sequence[str]) -> Iterator[list[object]]:
    """A header, then one row per seed, domain and test sample."""
    yield ["id", "domain", "seed", "predicted", "confidence", "label"]
    classes = [*classes, ""]  # An unlabelled sample's index is -1.
    for outcome in outcomes:
        for test in outcome.predictions:
            confidence = test.probabilities.max(1).astype(float).round(6)
            columns = (test.ids, test.predicted, confidence, test.labels)
            for name, guess, sure, label in zip(*(c.tolist() for c in columns), strict=True):
                yield [name, test.domain, outcome.seed, classes[guess], sure, classes[label]]


def loss_rows(outcomes: Sequence[Outcome]) -> Iterator[list[object]]:
    """A header, then one row per step with every term that its stage logs."""
    terms = list({term: None for o in outcomes for log in o.histories.values() for term in log})
    yield ["seed", "adapting_to", "stage", "step", *terms]
    for outcome in outcomes:
        for (task, stage), log in outcome.histories.items():
            for step in range(len(log["loss"])):
                values = (float(f"{log[t][step]:.7g}") if t in log else "" for t in terms)
                yield [outcome.seed, task, stage, step + 1, *values]
