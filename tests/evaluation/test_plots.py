import re

import numpy as np
import pytest

from mmda_jax.evaluation import plots


def points(path):
    return np.array(re.findall(r"[ML]([\d.]+),([\d.]+)", path), float)


def test_points_lie_at_their_ticks_and_a_gap_breaks_the_line():
    # With 4% free at each end, 108 pixels leave 100 for the data.
    chart = plots.chart("", [np.array([[0, 5, 8, 10], [0, 0.5, np.nan, 1]])], size=(108, 108))
    assert chart.series[0].line == "M4,104h0L54,54M104,4h0"
    assert chart.x_ticks == [(4 + 10 * x, str(x)) for x in range(0, 11, 2)]
    assert chart.y_ticks[::5] == [(104, "0"), (4, "1")]


def test_a_long_curve_averages_neighbouring_steps():
    (chart,) = plots.curves([{"loss": [0.0, 2.0] * 30 + [3.0] * 60}])
    heights = points(chart.series[0].line)[:, 1]
    at = {text: y for y, text in chart.y_ticks}
    assert heights.tolist() == [at["1"]] * 30 + [at["3"]] * 30


@pytest.mark.parametrize("values", [[0.0], [-3.0, -3.0], [1e9, 1e9 + 1], [1e-30, 0], [np.nan]])
def test_flat_or_empty_curves_still_have_distinct_ticks(values):
    (chart,) = plots.curves([{"loss": values}])
    texts = [text for _, text in chart.y_ticks]
    assert len(set(texts)) == len(texts) > 1
    assert len(points(chart.series[0].dots)) == np.isfinite(values).sum()
