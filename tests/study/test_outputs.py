"""What the tables say, and that a user's text stays text."""

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from mmda_jax import Variant
from mmda_jax.study import sweep, tables
from mmda_jax.study.outputs import write_outputs
from mmda_jax.study.rows import Row
from tests.study import small
from tests.study.small import lines

RESULT = {"data": {"test_seen_unlabelled": False, "credit": ""}, "adaptation": {}}


def row(variant, scores, **fields):
    results = [RESULT] * len(scores)
    return Row(variant, {"all": scores}, {variant.name: scores}, results=results, **fields)


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    """Writes rows, and gives the text of every output; of a plot, the text that it draws."""
    drawn, save = [], Figure.savefig

    def saving(figure, *arguments, **options):
        save(figure, *arguments, **options)
        drawn.append(" ".join(text.get_text() for text in figure.findobj(Text)))

    def write(rows, **fields):
        monkeypatch.setattr(Figure, "savefig", saving)
        text = write_outputs(small.study(**fields), small.config(), rows, (), tmp_path)
        files = {x: (tmp_path / f"study.{x}").read_text("utf-8") for x in ("md", "tex", "csv")}
        return {"text": text} | files | dict(enumerate(drawn))

    return write


def test_mean_spread_and_count(outputs):
    written = outputs([row(Variant("three"), [1.0, 2.0, 6.0]), row(Variant("one"), [5.0])])
    # The deviations from 3 are -2, -1 and 3, so the variance is 14 / 2.
    assert "| three | 3.0 ± 2.6 | 3 |\n| one | 5.0 | 1 |" in written["md"]
    assert "three & 3.0 $\\pm$ 2.6 & 3 \\\\\none & 5.0 & 1 \\\\" in written["tex"]
    assert f"3.0,{7**0.5}" in written["csv"]


def test_oracles_and_the_frame_split_are_marked_everywhere(outputs, tmp_path):
    low, high = sweep("seal.separation", (1, 2))
    rows = [row(low, [1.0], frame_split=True), row(high, [2.0])]
    written = outputs([*rows, row(Variant("upper"), [9.0], oracle=True)], select="oracle")
    curves, csv = written.pop(0), lines(tmp_path)
    assert "frame split, chosen by oracle" in curves
    assert [line["oracle"] for line in csv.values()] == ["False", "False", "True"]
    assert [line["frame_split"] for line in csv.values()] == ["True", "False", "False"]
    assert [line["chosen_by"] for line in csv.values()] == ["", "oracle", ""]
    for kind in ("text", "md", "tex", 1):
        for label in ("= 1 (frame split)", "= 2 (chosen by oracle)", "upper (oracle)"):
            assert label in written[kind], kind


def test_marks_and_references_come_from_the_runs_settings(tmp_path):
    study = small.study(protocol="subjects", seeds=(0,), references=True)
    study.base.published = {"Paper": {"all": 12.5}}
    text = small.run(study, tmp_path, overrides={"data.split": "frame"})
    assert "source_only (frame split)" in text and "oracle (frame split)" in text
    csv = lines(tmp_path)
    assert (csv["Paper"]["all mean"], csv["Paper"]["runs"]) == ("12.5", "0")
    # Always naming one of three even classes has the F1 scores 1/2, 0 and 0.
    assert float(csv["constant"]["all mean"]) == pytest.approx(100 / 6, abs=3)


def test_text_is_escaped(outputs, tmp_path):
    name = "=a|b\n<i>50% & $\\x_1$ _c_"
    written = outputs([row(Variant(name), [1.0], missing={1: "a_b #1"})], by_domain=True)
    assert r"| =a\|b \<i\>50% \& \$\\x_1\$ \_c\_ | 1.0 |" in written["md"]
    latex = r"=a\textbar{}b \textless{}i\textgreater{}50\% \& \$\textbackslash{}x\_1\$ \_c\_ & 1.0"
    assert latex in written["tex"] and r"a\_b \#1" in written["tex"]
    assert list(lines(tmp_path)) == [f"'{name}"]
    assert name in written[0] and name in written[1]


def test_a_latex_row_cannot_start_an_option():
    page = tables.Page("", "", [[["variant"], ["[a]"], ["*"]]], [])
    assert "{[}a] \\\\\n{*} \\\\" in tables.as_latex(page)


def test_a_study_without_scores_still_writes_its_tables(outputs):
    written = outputs([Row(Variant("blind"), {}, results=[RESULT])], by_domain=True)
    assert "| blind | 1 |" in written["md"] and ".png" not in written["md"]
