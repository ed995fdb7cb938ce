"""The report's charts as pixel coordinates, which its template writes as SVG.

Matplotlib would add a second or two to every run, and a short run takes only a few.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmda_jax.core import UNLABELLED
from mmda_jax.evaluation.outcomes import Predictions

_CURVE_POINTS = 60
_MARGIN = 0.04  # Of an axis, left free at each end.
_MOST_TICKS = 6


class Series(NamedTuple):
    """Points in pixels from the top left, as SVG paths: joined by a line, and each on its own."""

    line: str
    dots: str


class Chart(NamedTuple):
    """One panel. A tick is a place in pixels and its text."""

    title: str
    width: int
    height: int
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class Axis(NamedTuple):
    """Maps the values from `low` to `high` onto the pixels from `first` to `last`."""

    low: float
    high: float
    first: int
    last: int

    @classmethod
    def around(cls, values: np.ndarray, first: int, last: int) -> "Axis":
        known = values[np.isfinite(values)].tolist() or [0.0]
        low, high = min(known), max(known)
        # Values that differ only by rounding are drawn as a constant.
        margin = _MARGIN * (high - low if high - low > 1e-4 * abs(high) else abs(high) or 1)
        return cls(low - margin, high + margin, first, last)

    def pixels(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, (self.low, self.high), (self.first, self.last)).round(1)

    def ticks(self, finest: float = 0) -> list[tuple[float, str]]:
        """Multiples of 1, 2 or 5 times a power of ten, at least `finest` apart."""
        least = max((self.high - self.low) / _MOST_TICKS, finest)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return list(zip(self.pixels(values).tolist(), map("{:g}".format, values), strict=True))


def chart(
    title: str,
    series: Sequence[np.ndarray],
    size: tuple[int, int] = (185, 130),
    y_range: tuple[float, float] | None = None,
) -> Chart:
    """Each of `series` has shape [2, points], for x and y. A y of NaN interrupts its line."""
    xs, ys = np.concatenate(series, axis=1)
    across = Axis.around(xs, 0, size[0])
    up = Axis.around(ys if y_range is None else np.array(y_range), size[1], 0)
    drawn = [_series(across.pixels(x), up.pixels(y)) for x, y in series]
    return Chart(title, *size, drawn, across.ticks(finest=1), up.ticks())


def _series(xs: np.ndarray, ys: np.ndarray) -> Series:
    known = np.flatnonzero(np.isfinite(ys))
    points = [f"{x:g},{y:g}" for x, y in zip(xs[known].tolist(), ys[known].tolist(), strict=True)]
    # A stroke of no length shows as a dot, so a point without neighbours is seen too.
    joined = zip(points, np.diff(known, prepend=-2) == 1, strict=True)
    line = "".join(f"L{point}" if follows else f"M{point}h0" for point, follows in joined)
    return Series(line, "".join(f"M{point}h0" for point in points))


def curves(logs: Sequence[Mapping[str, Sequence[float]]]) -> list[Chart]:
    """A panel per term, with a line per log that averages neighbouring steps."""
    return [chart(term, [_smoothed(log[term]) for log in logs]) for term in logs[0]]


def _smoothed(values: Sequence[float]) -> np.ndarray:
    edges = np.linspace(0, len(values), min(len(values), _CURVE_POINTS) + 1).round().astype(int)
    steps = np.arange(1, len(values) + 1)
    return np.add.reduceat(np.stack([steps, values]), edges[:-1], axis=1) / np.diff(edges)


def pseudo_label_progress(target: str, described: Mapping[str, Any]) -> Chart:
    """By epoch, the share of a target's rows with a trusted label, and their accuracy."""
    epochs = range(1, len(described["coverage"]) + 1)
    lines = [np.array([epochs, described[k]], float) for k in ("coverage", "pseudo_label_accuracy")]
    return chart(target, lines, y_range=(0, 100))


def embeddings(test: Predictions, basis: Predictions) -> Chart:
    """A series per class: `test`'s embeddings on the first two principal components of `basis`."""
    centred = basis.embeddings - basis.embeddings.mean(0)
    directions = np.linalg.svd(centred, full_matrices=False)[2][:2]
    points = np.resize(directions, (2, centred.shape[1])) @ test.embeddings.T
    shown = np.where(test.labels == UNLABELLED, test.predicted, test.labels)[test.embedded]
    classes = range(test.probabilities.shape[1])
    return chart(test.domain, [points[:, shown == c] for c in classes], size=(310, 230))
