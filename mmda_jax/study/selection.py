"""Choosing one variant of each group, without the real targets' labels unless asked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from mmda_jax.core import UNLABELLED, require, require_choice
from mmda_jax.data.split import Split, in_natural_order
from mmda_jax.data.table import Table
from mmda_jax.study.rows import PENDING, Row, by_group

RULES = {
    "source_validation": "Chosen by the score on labelled source samples that did not train.",
    "information": "Chosen by how sure and varied the target predictions are, without labels.",
    "held_out": "Chosen by the score on the held-out source subjects.",
    "oracle": "Oracle selection: chosen by the targets' test labels, so scores are optimistic.",
}
VALIDATION_SHARE = 0.2


def check_rule(rule: str, held_out: Sequence[str]) -> None:
    if rule:
        require_choice("select", rule, RULES)
    require(rule != "held_out" or bool(held_out), "Name the subjects, as in --held-out=5,6,7.")
    require(
        rule != "oracle" or not held_out,
        "--held-out leaves the real targets out, so there is no oracle. Use --select=held_out.",
    )


def hold_out(config: ConfigDict, table: Table, split: Split, names: Sequence[str]) -> None:
    """Makes the source subjects `names` the test subjects, and excludes the real ones."""
    tested = split.parts["test"]
    if config.protocol == "grid":  # It also predicts the unlabelled rows of training subjects.
        tested = tested[table.labels[tested] != UNLABELLED]
    left_out = {*table.subjects[tested].tolist(), *map(str, config.data.excluded_subjects)}
    sources = [name for name in in_natural_order(table.subjects) if name not in left_out]
    require(bool(sources), "Every subject has test samples, so none can be held out.")
    for name in names:
        require_choice("A held-out source subject", name, sources)
    config.data.excluded_subjects = tuple(sorted(left_out))
    config.data.test_subjects = tuple(names)


def choose(rows: Sequence[Row], rule: str) -> list[Row]:
    """The rows, with the best of each finished group marked. A tie goes to the earlier row."""
    chosen = []
    for group in by_group(row for row in rows if not row.oracle).values():
        pending = any(PENDING in row.missing.values() for row in group)
        scored = [row for row in group if not row.missing and _scores(row, rule)]
        if scored and len(group) > 1 and not pending:
            chosen.append(max(scored, key=lambda row: float(np.mean(_scores(row, rule)))))
    return [replace(row, chosen_by=rule) if row in chosen else row for row in rows]


def _scores(row: Row, rule: str) -> Sequence[float]:
    labelled = rule in ("held_out", "oracle")
    return row.means.get("all", ()) if labelled else row.measures.get(rule, ())
