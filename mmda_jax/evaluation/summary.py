"""A run's results as a few rows and remarks, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmda_jax.evaluation.results import Results

METRIC_NAMES = {"weighted_f1": "Weighted F1", "macro_f1": "Macro F1", "accuracy": "Accuracy"}
MEAN_NAMES = {"source": "source", "all": "all targets", "f": "F-targets", "u": "U-targets"}
FRAME_SPLIT = "Frame split: the same recordings train and test, so scores are optimistic."
SEEN_UNLABELLED = "Some scored samples were also seen in training, without their labels."


def mean_and_spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean and, from two values on, their sample standard deviation."""
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def compared(results: Results) -> list[tuple[str, Results]]:
    """The scores to show side by side, each under its title, the method's last."""
    rows = [("constant", results["constant"])]
    rows += [("no adaptation", results["source_only"])] if "source_only" in results else []
    return [*rows, (results["method"], results)]


def caption(results: Results) -> str:
    seeds = results["seeds"]
    if not results["summary"]:
        return "No test sample has a label, so nothing is scored. predictions.csv has the answers"
    over = f"seed {seeds[0]}" if len(seeds) == 1 else f"mean ± deviation over {len(seeds)} seeds"
    return f"{METRIC_NAMES[results['metric']]} in percent, averaged over domains; {over}"


def summary_rows(results: Results) -> list[list[str]]:
    """A header, then one row per compared method and published result; none without scores."""
    rows = [["method", *(MEAN_NAMES[name] for name in results["summary"])]]
    for title, scores in compared(results):
        rows.append([title, *map(mean_and_spread, scores["summary_by_seed"].values())])
    for title, means in results.get("published", {}).items():
        rows.append([title, *(f"{means[m]:.1f}" if m in means else "" for m in results["summary"])])
    return rows if results["summary"] else []


def is_frame_split(protocol: str, data: Mapping[str, Any]) -> bool:
    """Whether recordings both train and test, by the section `data` of a config or of results.

    A grid usually tests on other people, and then a split by frame leaks nothing into the test.
    """
    return data["split"] == "frame" and (protocol != "grid" or data.get("within_subjects", False))


def remarks(results: Results) -> list[str]:
    """What a reader must know before trusting the scores."""
    notes = []
    if results["oracle"]:
        notes.append("Oracle: this method trained on target labels.")
    if is_frame_split(results["protocol"], results["data"]):
        notes.append(FRAME_SPLIT)
    if results["data"].get("test_seen_unlabelled"):
        notes.append(SEEN_UNLABELLED)
    collapsed = {d: None for of in results["health"].values() for d in of if of[d]["collapsed"]}
    if collapsed:
        notes.append(
            f"Possible collapse: nearly all of {', '.join(collapsed)} is predicted as one class. "
            "Unless that is true, do not trust this model there."
        )
    if results.get("worse"):
        notes.append(f"Worse than no adaptation: {', '.join(results['worse'])}.")
    unlabelled = {
        task: None
        for tasks in results["adaptation"].values()
        for task, described in tasks.items()
        if not any(described.get("coverage", [True]))
    }
    if unlabelled:
        notes.append(f"No pseudo-label was ever confident, in some seed: {', '.join(unlabelled)}.")
    return notes


def summary_text(results: Results) -> str:
    """The table that a run prints."""
    return "\n".join([caption(results), *aligned(summary_rows(results)), *remarks(results)])


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """A table's lines, with the first column to the left and the others to the right."""
    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return [
        "   ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for title, *cells in texts
    ]
