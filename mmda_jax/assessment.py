"""Applies a fitted method to a trial's tests and targets, and gathers what came of it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mmda_jax.core import Domain, Holdout, require
from mmda_jax.evaluation import health, probe
from mmda_jax.evaluation.metrics import METRICS
from mmda_jax.evaluation.outcomes import GROUP_OF_SHIFTS, Outcome, Predictions, describe_adaptation
from mmda_jax.models.classifier import Classifier
from mmda_jax.storage import generator
from mmda_jax.training.checkpoints import History
from mmda_jax.training.inference import ABSENT
from mmda_jax.trial import Fitted, Trial

EMBEDDED_SAMPLES = 300


def assess(trial: Trial, tasks: Iterable[Fitted]) -> Outcome:
    """One seed's outcome. It holds one task's model at a time."""
    predictions, adaptation, measures = [], {}, []
    targets: dict[str, dict[str, Any]] = {}
    histories: dict[tuple[str, str], History] = {}
    for fitted in tasks:
        predictions += predict(trial, fitted.classifier, fitted.holdout)
        histories |= {("", stage.name): stage.history for stage in fitted.source}
        histories |= {(fitted.task.name, stage.name): stage.history for stage in fitted.target}
        domains = (trial.split.sources.domains, fitted.holdout.targets)
        if described := describe_adaptation(fitted.memo, *domains, trial.table.classes):
            adaptation[fitted.task.name] = described
        targets |= _health(trial, fitted)
        measures.append(_measures(trial, fitted, described))
    means = {name: float(np.mean([m[name] for m in measures if name in m])) for name in measures[0]}
    means["information"] = float(np.mean([target["information"] for target in targets.values()]))
    if trial.settings.options.probe:
        means["identity_probe"] = _probe(trial, fitted)
    majority = int(trial.labelled.class_counts(len(trial.table.classes)).argmax())
    return Outcome(trial.seed, predictions, histories, adaptation, majority, targets, means)


def predict(trial: Trial, classifier: Classifier, holdout: Holdout) -> list[Predictions]:
    """The classifier's predictions in each test domain."""
    embedded = trial.inference.embed(classifier, np.concatenate([d.rows for d in holdout.tests]))
    probabilities = trial.inference.classify(classifier, embedded)
    require(bool(np.isfinite(probabilities).all()), "The model predicts NaN; check the data.")
    predictions, grid = [], trial.settings.recipe.protocol == "grid"
    for domain, span in zip(holdout.tests, _spans(holdout.tests), strict=True):
        count = len(domain.rows)
        shown = np.linspace(0, count - 1, min(count, EMBEDDED_SAMPLES)).astype(int)
        predictions.append(
            Predictions(
                domain.name,
                GROUP_OF_SHIFTS[min(domain.shifts, 2)] if grid else "subject",
                trial.table.ids[trial.split.samples[domain.rows]],
                np.asarray(domain.labels),
                probabilities[span],
                shown,
                embedded.at(span.start + shown),
            )
        )
    return predictions


def _spans(domains: Sequence[Domain]) -> list[slice]:
    ends = np.cumsum([len(domain.rows) for domain in domains]).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _health(trial: Trial, fitted: Fitted) -> dict[str, dict[str, Any]]:
    inference, classifier, targets = trial.inference, fitted.classifier, fitted.task.targets
    embedded = inference.embed(classifier, np.concatenate([domain.rows for domain in targets]))
    probabilities = inference.classify(classifier, embedded)
    alone = [
        np.where(index == ABSENT, -1, inference.classify(classifier, embedded.alone(m)).argmax(1))
        for m, (_, index) in enumerate(embedded.parts)
    ]
    classes, trusted = trial.table.classes, fitted.memo.get("confident")
    counts = trial.labelled.class_counts(len(classes))
    return {
        domain.name: health.describe(
            probabilities[span],
            [predicted[span] for predicted in alone],
            None if trusted is None else trusted[-1, span],
            classes,
            100 * counts / counts.sum(),
        )
        for domain, span in zip(targets, _spans(targets), strict=True)
    }


def _measures(trial: Trial, fitted: Fitted, described: dict[str, Any]) -> dict[str, float]:
    measures = {}
    if trial.split.validation:
        (held,) = predict(trial, fitted.classifier, Holdout((trial.split.validation,), ()))
        measures["source_validation"] = METRICS[trial.settings.options.metric](held.confusion)
    if "sources" in described:
        measures["sources_kept"] = float(fitted.memo["selected"].sum())
    return measures


def _probe(trial: Trial, fitted: Fitted) -> float:
    pool = trial.labelled
    require(len(set(pool.domain)) > 1, "The identity probe needs several source subjects.")
    classifier = fitted.source[-1].model.classifier if fitted.source else fitted.classifier
    some = generator(trial.seed, "probe").permutation(len(pool))[: probe.MAX_ROWS]
    embedded = trial.inference.embed(classifier, pool.rows[some])
    return probe.identity_probe([z[index] for z, index in embedded.parts], pool.domain[some])
