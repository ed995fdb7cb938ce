"""Scores by domain and seed, and their means: the content of results.json."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mmda_jax.evaluation.metrics import METRICS
from mmda_jax.evaluation.outcomes import Outcome, Predictions

FORMAT_VERSION = 1
# The domain groups behind each mean. As in the SEAL paper, `all` leaves the source out.
MEANS = {"source": {"source"}, "all": {"f", "u", "subject"}, "f": {"f"}, "u": {"u"}}

Results = dict[str, Any]


def build_results(
    method: str,
    metric: str,
    outcomes: Sequence[Outcome],
    unadapted: Sequence[Outcome],
    about: Mapping[str, Any],
) -> Results:
    """All scores of a run, in percent.

    Args:
        unadapted: The outcomes of `source_only` for the same seeds; empty if it was not run.
        about: What produced the scores; stored as it is.
    """
    measure = METRICS[metric]

    def score(outcome: Outcome, test: Predictions) -> float:
        return measure(test.confusion)

    def constant(outcome: Outcome, test: Predictions) -> float:
        truth = test.confusion.sum(1)
        return measure(np.outer(truth, np.arange(len(truth)) == outcome.majority))

    results = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "metric": metric,
        "seeds": [outcome.seed for outcome in outcomes],
        **_scores(outcomes, score),
        "groups": {test.domain: test.group for test in outcomes[0].predictions},
        "constant": _scores(outcomes, constant),
    }
    if unadapted:
        results["source_only"] = before = _scores(unadapted, score)
        after: Any = results["domains"]
        results["worse"] = [d for d in after if np.mean(after[d]) < np.mean(before["domains"][d])]
    results["adaptation"] = {str(o.seed): o.adaptation for o in outcomes if o.adaptation}
    results["health"] = {str(o.seed): o.health for o in outcomes}
    results["measures"] = {
        m: [o.measures[m] for o in outcomes]
        for m in outcomes[0].measures
        if all(m in o.measures for o in outcomes)
    }
    return results | dict(about)


def _scores(
    outcomes: Sequence[Outcome], score: Callable[[Outcome, Predictions], float]
) -> dict[str, Any]:
    """Domains that have no label in some seed are left out."""
    by_name = [{t.domain: t for t in o.predictions if t.confusion.any()} for o in outcomes]
    tests = [test for name, test in by_name[0].items() if all(name in other for other in by_name)]
    pairs = zip(outcomes, by_name, strict=True)
    scores = np.array([[score(o, own[test.domain]) for test in tests] for o, own in pairs])
    members = {name: [test.group in groups for test in tests] for name, groups in MEANS.items()}
    by_seed = {name: scores[:, some].mean(1) for name, some in members.items() if any(some)}
    return {
        "summary": {name: float(values.mean()) for name, values in by_seed.items()},
        "summary_by_seed": {name: values.tolist() for name, values in by_seed.items()},
        "domains": {test.domain: scores[:, d].tolist() for d, test in enumerate(tests)},
    }
