"""What one method produced for one seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmda_jax.core import UNLABELLED, Domain, Memo
from mmda_jax.evaluation.metrics import confusion_matrix

# "source", "f" and "u" in a grid; "subject" for a target subject.
GROUP_OF_SHIFTS = ("source", "f", "u")


@dataclass(frozen=True, eq=False)
class Predictions:
    """One test domain's samples and what was predicted for them.

    Attributes:
        embeddings: The fused embeddings of the samples at the positions `embedded`.
    """

    domain: str
    group: str
    ids: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    embedded: np.ndarray
    embeddings: np.ndarray

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @property
    def confusion(self) -> np.ndarray:
        """Of the labelled samples."""
        known = self.labels != UNLABELLED
        classes = self.probabilities.shape[1]
        return confusion_matrix(self.labels[known], self.predicted[known], classes)


@dataclass(frozen=True, eq=False)
class Outcome:
    """One seed's predictions, and how training went.

    Attributes:
        histories: Every term at every step, by task and stage. A source stage has the task "".
        adaptation: The result of `describe_adaptation`, by task.
        majority: The most frequent class of the labelled rows.
        health: The result of `health.describe` for each target domain.
        measures: Further figures by name, such as scores that need no target label.
    """

    seed: int
    predictions: Sequence[Predictions]
    histories: Mapping[tuple[str, str], Mapping[str, Sequence[float]]]
    adaptation: Mapping[str, Mapping[str, Any]]
    majority: int
    health: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    measures: Mapping[str, float] = field(default_factory=dict)


def describe_adaptation(
    memo: Memo, sources: Sequence[Domain], targets: Sequence[Domain], classes: Sequence[str]
) -> dict[str, Any]:
    """The chosen sources and the pseudo-labels by epoch, as far as the memo records them.

    `targets` carry their true labels, which only score the pseudo-labels here, after training.
    """
    described: dict[str, Any] = {}
    if "selected" in memo:
        described["sources"] = {
            domain.name: {"score": float(score), "selected": bool(selected)}
            for domain, score, selected in zip(
                sources, memo["source_scores"], memo["selected"], strict=True
            )
        }
    if "confident" in memo:
        labels, confident = memo["pseudo_labels"], memo["confident"]
        truth = np.concatenate([np.asarray(target.labels) for target in targets])
        right = (confident & (labels == truth)).sum(1)
        described["coverage"] = (100 * confident.mean(1)).tolist()
        described["coverage_by_class"] = {
            name: (100 * (confident & (labels == c)).mean(1)).tolist()
            for c, name in enumerate(classes)
        }
        described["pseudo_label_accuracy"] = [
            float(100 * hits / count) if count else None
            for hits, count in zip(right, (confident & (truth != UNLABELLED)).sum(1), strict=True)
        ]
    return described
