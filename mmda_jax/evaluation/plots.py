"""Figures as SVG text, to be placed in a page."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mmda_jax.core import UNLABELLED
from mmda_jax.evaluation.outcomes import Predictions

STYLE: Any = {
    "text.parse_math": False,  # Names are text, whatever they contain.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_PANEL_INCHES = (2.7, 2.1)
_PER_ROW = 4
_CURVE_POINTS = 60


@contextmanager
def panels(titles: Sequence[str], out: io.StringIO, scale: float = 1.0) -> Iterator[list[Any]]:
    """Yields one titled axes per title, and afterwards writes the figure to `out` as SVG."""
    columns = min(len(titles), _PER_ROW)
    rows = -(-len(titles) // columns)
    size = (scale * _PANEL_INCHES[0] * columns, scale * _PANEL_INCHES[1] * rows)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=size, layout="constrained")
        yield [figure.add_subplot(rows, columns, i + 1, title=t) for i, t in enumerate(titles)]
        figure.savefig(
            out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )


def _inline(out: io.StringIO) -> str:
    return out.getvalue()[out.getvalue().index("<svg") :]


def curves(logs: Sequence[Mapping[str, Sequence[float]]]) -> str:
    """A panel per term, with a line per log that averages neighbouring steps."""
    out = io.StringIO()
    with panels(list(logs[0]), out) as axes:
        for ax, term in zip(axes, logs[0], strict=True):
            for log in logs:
                values = np.asarray(log[term])
                bins = np.array_split(np.arange(len(values)), min(len(values), _CURVE_POINTS))
                ax.plot([b.mean() + 1 for b in bins], [values[b].mean() for b in bins], lw=1.2)
            ax.set_xlabel("step")
    return _inline(out)


def pseudo_label_progress(adaptation: Mapping[str, Mapping[str, Any]]) -> str:
    """A panel per target: the share of its rows with a trusted label, and their accuracy."""
    out = io.StringIO()
    with panels(list(adaptation), out) as axes:
        for ax, described in zip(axes, adaptation.values(), strict=True):
            for key, label in (("coverage", "coverage"), ("pseudo_label_accuracy", "accuracy")):
                values = np.array(described[key], float)
                ax.plot(np.arange(1, len(values) + 1), values, marker=".", label=label)
            ax.set(xlabel="epoch", ylabel="%", ylim=(-2, 102))
            ax.locator_params(axis="x", integer=True)
        axes[0].legend()
    return _inline(out)


def embeddings(tests: Sequence[Predictions], classes: Sequence[str], shared_axes: bool) -> str:
    """A panel per domain: its embeddings' first two principal components, coloured by class."""
    out = io.StringIO()
    palette = matplotlib.colormaps["tab10" if len(classes) <= 10 else "tab20"]
    with panels([test.domain for test in tests], out, scale=1.3) as axes:
        for ax, test in zip(axes, tests, strict=True):
            basis = (tests[0] if shared_axes else test).embeddings
            directions = np.linalg.svd(basis - basis.mean(0), full_matrices=False)[2][:2]
            points = test.embeddings @ np.resize(directions, (2, basis.shape[1])).T
            shown = np.where(test.labels == UNLABELLED, test.predicted, test.labels)[test.embedded]
            ax.scatter(*points.T, c=palette(shown % 20), s=9, linewidths=0)
            ax.set(xticks=[], yticks=[])
        marks = [axes[0].plot([], [], "o", color=palette(c))[0] for c in range(len(classes))[:20]]
        axes[0].figure.legend(marks, classes[:20], loc="outside lower center", ncols=5)
    return _inline(out)
