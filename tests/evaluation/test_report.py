import csv
import math
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from mmda_jax import run
from mmda_jax.evaluation import health
from mmda_jax.evaluation.outcomes import Outcome, Predictions
from mmda_jax.evaluation.results import build_results
from mmda_jax.evaluation.summary import summary_text
from tests import synthetic

CLASSES = ("<script>alert(1)</script>", "=1+1", "$\\oops$")
TARGET = "../<b>5"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_the_page_shows_the_adaptation(tmp_path):
    table = synthetic.table()
    table = replace(
        table, classes=CLASSES, subjects=np.where(table.subjects == "5", TARGET, table.subjects)
    )
    config = synthetic.config("subjects", data__test_subjects=("4", TARGET), data__split="frame")
    results = run(config, tmp_path, table)

    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b", "link", "img"}
    assert all(link.startswith("#") for link in page.links)
    sources = results["adaptation"]["0"][TARGET]["sources"]
    chips = [f"{name}: {source['score']:.2f}" for name, source in sources.items()]
    for shown in (*CLASSES, TARGET, *chips, "no adaptation", "constant", "coverage", "optimistic"):
        assert shown in page.text
    with (tmp_path / "predictions.csv").open(encoding="utf-8") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {CLASSES[0], "'=1+1", CLASSES[2]}
    assert len(list(tmp_path.glob("checkpoints/seed-0/*/musaco"))) == 2
    assert len(list(tmp_path.glob("model/*/model.json"))) == 2


def outcome(**predicted):
    """Subjects who each have 118 samples of class 0 and 86 of class 1."""
    labels = np.repeat([0, 1], [118, 86])
    tests = [
        Predictions(name, "subject", None, labels, np.eye(2)[guess(labels)], None, None)
        for name, guess in predicted.items()
    ]
    return Outcome(0, tests, {}, {}, majority=0)


def test_the_summary_flags_a_target_that_got_worse_and_an_oracle():
    before, after = outcome(a=np.copy, b=np.zeros_like), outcome(a=np.zeros_like, b=np.copy)
    about = {"oracle": True, "protocol": "subjects", "data": {"split": "recording"}}
    results = build_results("oracle", "macro_f1", [after], [before], about)
    assert results["constant"]["summary"]["all"] == pytest.approx(100 * 118 / (118 + 204))
    text = summary_text(results)
    assert "Worse than no adaptation: a." in text
    assert "trained on target labels" in text
    assert "±" not in text


@pytest.mark.parametrize(("last", "collapsed"), [(0, True), (1, False)])
def test_predicting_one_class_is_called_a_collapse(last, collapsed):
    predicted = np.repeat([0, last], 10)
    alone = [predicted, np.repeat([0, 1, -1, -1], 5)]
    target = health.describe(np.eye(2)[predicted], alone, None, "ab", np.array([50, 50]))
    assert (target["agreement"], target["information"]) == (50, pytest.approx(last * math.log(2)))
    about = {"oracle": False, "protocol": "subjects", "data": {"split": "recording"}}
    scored = replace(outcome(a=np.copy), health={"a": target})
    text = summary_text(build_results("musaco", "accuracy", [scored], [], about))
    assert ("Possible collapse: nearly all of a " in text) == collapsed


@pytest.mark.parametrize(
    ("protocol", "within_subjects", "flagged"),
    [("subjects", False, True), ("grid", True, True), ("grid", False, False)],
)
def test_a_frame_split_is_flagged_where_it_reaches_the_test(protocol, within_subjects, flagged):
    data = {"split": "frame", "within_subjects": within_subjects}
    about = {"oracle": False, "protocol": protocol, "data": data}
    text = summary_text(build_results("mmd", "accuracy", [outcome(a=np.copy)], [], about))
    assert ("optimistic" in text) == flagged
