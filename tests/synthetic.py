"""A tiny task that every method can learn in a second, and ways to train on it."""

from dataclasses import replace

import jax
import numpy as np

from mmda_jax import Table, default_config, modality, shift
from mmda_jax.assessment import predict
from mmda_jax.config import override
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.training.state import split
from mmda_jax.trial import Trial

CLASSES = ("low", "middle", "high")


def table(subjects=6, per_class=16, seed=0):
    """Two vector modalities that each reveal the class, plus an offset per subject."""
    rng = np.random.default_rng(seed)
    subject, label, position = (a.ravel() for a in np.mgrid[:subjects, : len(CLASSES), :per_class])

    def vectors(channels):
        centres, offsets = 3 * np.eye(3, channels), 0.3 * rng.normal(size=(subjects, channels))
        noise = 0.4 * rng.normal(size=(len(label), channels))
        return (centres[label] + offsets[subject] + noise).astype(np.float32)

    return Table(
        ids=np.array([f"s{i}" for i in range(len(label))]),
        labels=label,
        classes=CLASSES,
        subjects=subject.astype(str),
        recordings=((subject * 3 + label) * per_class + position // 2 * 2).astype(str),
        starts=position.astype(float),
        modalities={"left": vectors(3), "right": vectors(6)},
    )


def config(protocol, method=None, **overrides):
    """Overrides name dotted keys with two underscores, as in train__epochs."""
    result = default_config(protocol)
    result.method = method or result.method
    result.data.test_subjects = ("4", "5")
    result.data.test_share = 0.5
    shifts = {"noise": shift("sensor_noise", scale=0.3)} if protocol == "grid" else {}
    result.modalities = {
        m: modality("vector", shifts, width=8, hidden=16) for m in ("left", "right")
    }
    result.head.hidden = 16
    for schedule in [result.train] + ([result.source] if protocol == "subjects" else []):
        schedule.epochs, schedule.steps_per_epoch, schedule.batch_size = 6, 10, 12
        schedule.optimizer.rate = 0.01
    if protocol == "subjects":
        result.train.steps_per_epoch, result.train.optimizer.rate = 4, 0.003
        result.disentangle.update(hidden=8, layers=1, components=2)
    override(result, {key.replace("__", "."): value for key, value in overrides.items()})
    return result


def trial(config, cache, data=None, devices=1, seed=0):
    mesh = Devices.of(jax.devices()[:devices])
    return Trial(resolve(config.to_dict()), data or table(), seed, cache, mesh)


def fit(trial, folder):
    """The trial's own method, fitted to each task."""
    return list(trial.fit(trial.settings.method, trial.settings.method_settings, folder))


def tests(trial, fitted):
    return predict(trial, fitted.classifier, fitted.holdout)


def arrays(model):
    return jax.device_get(split(model)[1])


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def with_shuffled_target_labels(trial):
    """The trial's table, with the labels of all but the labelled source rows shuffled."""
    labels = trial.table.labels.copy()
    others = np.setdiff1d(np.arange(len(labels)), trial.split.samples[trial.labelled.rows])
    labels[others] = np.random.default_rng(1).permutation(labels[others])
    return replace(trial.table, labels=labels)
