"""A study's figures, as PNG files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mmda_jax.evaluation.summary import MEAN_NAMES
from mmda_jax.storage import atomic
from mmda_jax.study.rows import Row, by_group, columns, marked

_STYLE: Any = {
    "text.parse_math": False,  # Names are text, whatever they contain.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_PER_ROW = 3
_LOG_RANGE = 8  # Values that span this factor or more go on a logarithmic axis.


@contextmanager
def _panels(
    path: Path, title: str, names: Sequence[str], inches: tuple[float, float], **shared: bool
) -> Iterator[list[Any]]:
    across = min(len(names), _PER_ROW)
    down = -(-len(names) // across)
    with matplotlib.rc_context(_STYLE):
        size = (max(inches[0] * across, 6), inches[1] * down + 0.6)
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(title, wrap=True, fontsize=10)
        axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)  # type: ignore[call-overload]
        for ax in axes[len(names) :]:
            ax.remove()
        for ax, name in zip(axes, names, strict=False):
            ax.set_title(name)
        yield axes[: len(names)]
        with atomic(path) as scratch:
            figure.savefig(scratch, dpi=110)


def _mean_and_spread(values: Sequence[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    """NaN, which is not drawn, stands for too few values."""
    means = [np.mean(own) if own else np.nan for own in values]
    spreads = [np.std(own, ddof=1) if len(own) > 1 else np.nan for own in values]
    return np.array(means), np.array(spreads)


def _target_means(rows: Sequence[Row]) -> list[str]:
    return [name for name in ("all", "f", "u") if any(name in row.means for row in rows)]


def bars(path: Path, title: str, metric: str, rows: Sequence[Row]) -> None:
    """A panel per mean over targets, with a bar per variant."""
    names = _target_means(rows) or ["source"]
    inches = (3.2, 0.24 * len(rows) + 0.8)
    with _panels(path, title, [MEAN_NAMES[n] for n in names], inches, sharey=True) as axes:
        colours = ["0.7" if row.oracle else "C1" if row.chosen_by else "C0" for row in rows]
        for ax, name in zip(axes, names, strict=True):
            means, spreads = _mean_and_spread([row.means.get(name, ()) for row in rows])
            drawn = ax.barh(range(len(rows)), np.nan_to_num(means), xerr=spreads, color=colours)
            texts = ["missing" if np.isnan(mean) else f"{mean:.1f}" for mean in means]
            ax.bar_label(drawn, texts, padding=3, fontsize=8)
            ax.set(xlim=(0, 112), xticks=range(0, 101, 25), xlabel=metric)
        axes[0].set_yticks(range(len(rows)), [row.label for row in rows])
        axes[0].invert_yaxis()


def sweeps(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The groups that make a curve, each in the order of `x`."""
    groups = by_group(row for row in rows if row.variant.x is not None)
    return {
        name: sorted(own, key=lambda row: row.variant.x or 0)
        for name, own in groups.items()
        if len(own) > 1 and _target_means(own)
    }


def curves(path: Path, title: str, metric: str, groups: Mapping[str, Sequence[Row]]) -> None:
    """A panel per sweep, with a line per mean over targets."""
    titles = [marked(name, (m for row in own for m in row.marks)) for name, own in groups.items()]
    with _panels(path, title, [t.replace(" (", "\n(") for t in titles], (3, 2.4)) as axes:
        for ax, rows in zip(axes, groups.values(), strict=True):
            x = np.array([row.variant.x for row in rows])
            for name in _target_means(rows):
                means, spreads = _mean_and_spread([row.means.get(name, ()) for row in rows])
                ax.errorbar(x, means, spreads, marker=".", elinewidth=0.7, label=MEAN_NAMES[name])
            for row in rows:
                if row.chosen_by:
                    ax.axvline(row.variant.x, color="0.6", linestyle=":")
            if x[0] > 0 and x[-1] >= _LOG_RANGE * x[0]:
                ax.set_xscale("log")
                ax.xaxis.set_major_formatter("{x:g}")
                ax.minorticks_off()
                if len(x) <= 6:
                    ax.set_xticks(x)
        axes[0].set_ylabel(metric)
        lines, labels = axes[0].get_legend_handles_labels()
        axes[0].figure.legend(lines, labels, loc="outside lower center", ncols=3)


def domains(path: Path, title: str, metric: str, rows: Sequence[Row]) -> None:
    """Each variant's mean in each test domain, as a shaded table."""
    rows = [row for row in rows if row.domains]
    names = columns(row.domains for row in rows)
    means = np.array([[np.mean(row.domains.get(d, np.nan)) for row in rows] for d in names])
    with _panels(path, title, [metric], (0.5 * len(rows) + 3, 0.26 * len(names) + 1.4)) as (ax,):
        ax.imshow(means, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        for (line, column), mean in np.ndenumerate(means):
            text, colour = "" if np.isnan(mean) else f"{mean:.0f}", "w" if mean > 60 else "k"
            ax.text(column, line, text, color=colour, ha="center", va="center", fontsize=8)
        ax.set_yticks(range(len(names)), names)
        ax.set_xticks(range(len(rows)), [row.label for row in rows], rotation=40, ha="right")


def pseudo_label_accuracies(rows: Sequence[Row]) -> dict[str, dict[str, np.ma.MaskedArray]]:
    """By target and variant, the accuracy in each epoch, over the seeds that had confident rows."""
    found: dict[str, dict[str, list[Any]]] = {}
    for row in rows:
        for tasks in (own for result in row.results for own in result["adaptation"].values()):
            for task, described in tasks.items():
                if accuracy := described.get("pseudo_label_accuracy"):
                    found.setdefault(task, {}).setdefault(row.label, []).append(accuracy)
    return {
        task: {label: np.ma.masked_invalid(np.array(v, float)).mean(0) for label, v in own.items()}
        for task, own in found.items()
    }


def epochs(path: Path, title: str, accuracies: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """A panel per target, with a line per variant."""
    with _panels(path, title, [f"target {task}" for task in accuracies], (3, 2.4)) as axes:
        for ax, own in zip(axes, accuracies.values(), strict=True):
            for values in own.values():
                ax.plot(np.arange(1, len(values) + 1), values, marker=".")
            ax.set_xlabel("epoch")
            ax.locator_params(axis="x", integer=True)
        axes[0].set_ylabel("pseudo-label accuracy, %")
        labels = list(next(iter(accuracies.values())))
        axes[0].figure.legend(axes[0].lines, labels, loc="outside lower center", ncols=2)
