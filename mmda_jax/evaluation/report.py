"""report.html: one self-contained page."""

from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from mmda_jax.evaluation import plots, summary
from mmda_jax.evaluation.outcomes import Outcome, Predictions
from mmda_jax.evaluation.results import Results

_GROUP_NAMES = {"source": "source", "f": "F-targets", "u": "U-targets", "subject": "targets"}
_EMBEDDED_DOMAINS = 3


def render_report(results: Results, outcomes: Sequence[Outcome]) -> str:
    """The page for a run. Every name in it is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mmda_jax.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    first, classes = outcomes[0], results["data"]["classes"]
    grid = results["protocol"] == "grid"
    labelled = {task: d for task, d in first.adaptation.items() if "coverage" in d}
    examples = _examples(first.predictions)
    return environment.get_template("report.html.jinja").render(
        results=results,
        classes=classes,
        grid=grid,
        caption=summary.caption(results),
        table=summary.summary_rows(results),
        remarks=summary.remarks(results),
        titles=[title for title, _ in summary.compared(results)],
        domains=_domains(results),
        health=first.health,
        selections={task: d["sources"] for task, d in first.adaptation.items() if "sources" in d},
        pseudo_labels=[plots.pseudo_label_progress(*target) for target in labelled.items()],
        curves=_curves(outcomes),
        confusions=_confusions(outcomes),
        embeddings=[plots.embeddings(test, examples[0] if grid else test) for test in examples],
    )


def _domains(results: Results) -> list[dict[str, Any]]:
    rows = []
    for name, group in sorted(results["groups"].items(), key=lambda x: [*_GROUP_NAMES].index(x[1])):
        if name not in results["domains"]:
            continue
        scores = [scores["domains"][name] for _, scores in summary.compared(results)]
        rows.append(
            {
                "name": name,
                "group": group.upper() if group in ("f", "u") else "",
                "cells": [(np.mean(s), summary.mean_and_spread(s)) for s in scores],
                "change": np.mean(scores[-1]) - np.mean(scores[-2]),
                "worse": name in results.get("worse", ()),
            }
        )
    return rows


def _curves(outcomes: Sequence[Outcome]) -> dict[str, list[plots.Chart]]:
    logs: dict[str, list[Any]] = {}
    for outcome in outcomes:
        for (_, stage), log in outcome.histories.items():
            logs.setdefault(stage, []).append(log)
    return {stage: plots.curves(of_stage) for stage, of_stage in logs.items()}


def _confusions(outcomes: Sequence[Outcome]) -> dict[str, np.ndarray]:
    """Per group of domains, over all seeds: each true class's predictions in percent."""
    counts: dict[str, Any] = {}
    for test in (test for outcome in outcomes for test in outcome.predictions):
        title = _GROUP_NAMES[test.group]
        counts[title] = counts.get(title, 0) + test.confusion
    return {
        title: 100 * c / np.maximum(c.sum(1, keepdims=True), 1)
        for title, c in counts.items()
        if c.any()
    }


def _examples(tests: Sequence[Predictions]) -> list[Predictions]:
    """The first few target subjects, or the first domain of each group in a grid."""
    if tests[0].group == "subject":
        return list(tests[:_EMBEDDED_DOMAINS])
    return [next(t for t in tests if t.group == g) for g in dict.fromkeys(t.group for t in tests)]
