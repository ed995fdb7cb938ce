"""The runs' results, gathered by variant."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mmda_jax.evaluation.results import Results
from mmda_jax.evaluation.summary import is_frame_split
from mmda_jax.methods.registry import METHODS
from mmda_jax.study.definition import Variant
from mmda_jax.study.runs import Run

PENDING = "not run yet"
Values = Mapping[str, Sequence[float]]


@dataclass(frozen=True, eq=False)
class Row:
    """A variant's figures, each with one value per finished run.

    Attributes:
        missing: By seed, why there is no result.
        chosen_by: The rule that chose this row from its group, if one did.
    """

    variant: Variant
    means: Values
    domains: Values = field(default_factory=dict)
    measures: Values = field(default_factory=dict)
    results: Sequence[Results] = ()
    missing: Mapping[int, str] = field(default_factory=dict)
    oracle: bool = False
    frame_split: bool = False
    chosen_by: str = ""

    @property
    def marks(self) -> list[str]:
        """What must stand beside the row's numbers wherever they are shown."""
        marks = {
            "oracle": self.oracle,
            "frame split": self.frame_split,
            f"chosen by {self.chosen_by}": self.chosen_by,
        }
        return [mark for mark, applies in marks.items() if applies]

    @property
    def label(self) -> str:
        name = self.variant.name
        return marked(name, (mark for mark in self.marks if mark != name))


def marked(text: str, marks: Iterable[str]) -> str:
    joined = ", ".join(dict.fromkeys(marks))
    return f"{text} ({joined})" if joined else text


def columns(values: Iterable[Values]) -> list[str]:
    """Every key, in the order of first appearance."""
    return list(dict.fromkeys(name for some in values for name in some))


def gather_rows(runs: Sequence[Run]) -> list[Row]:
    by_variant: dict[str, list[Run]] = {}
    for run in runs:
        by_variant.setdefault(run.variant.name, []).append(run)
    return [_row(own) for own in by_variant.values()]


def _row(runs: Sequence[Run]) -> Row:
    found, config = {run: run.results() for run in runs}, runs[0].config
    results = [own for own in found.values() if own]
    return Row(
        runs[0].variant,
        means=_joined(results, "summary_by_seed"),
        domains=_joined(results, "domains"),
        measures=_joined(results, "measures"),
        results=results,
        missing={run.seed: run.failure() or PENDING for run in runs if not found[run]},
        oracle=METHODS[config.method].oracle,
        frame_split=is_frame_split(config.protocol, config.data),
    )


def _joined(results: Sequence[Mapping[str, Any]], key: str) -> Values:
    """A figure that some run lacks is left out, so that the count of runs holds for all."""
    names = columns(own[key] for own in results)
    return {
        name: [own[key][name][0] for own in results]
        for name in names
        if all(name in own[key] for own in results)
    }


def reference_rows(rows: Sequence[Row], published: Mapping[str, Mapping[str, float]]) -> list[Row]:
    """The constant predictor, on the data of the fullest row, and the scores that others report."""
    fullest = max(rows, key=lambda row: len(row.results))
    constant = [own["constant"] for own in fullest.results]
    means, domains = _joined(constant, "summary_by_seed"), _joined(constant, "domains")
    references = [
        Row(Variant("constant"), means, domains, results=constant, frame_split=fullest.frame_split)
    ]
    references += [
        Row(Variant(title), {name: [value] for name, value in scores.items()})
        for title, scores in published.items()
    ]
    return [row for row in references if row.means]


def by_group(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.variant.group, []).append(row)
    return groups
