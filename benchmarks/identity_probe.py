"""Measures what disentanglement removes: a fresh probe's accuracy at naming the source subject.

python -m benchmarks.identity_probe configs/musaco_watch.py [KEY=VALUE ...]
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mmda_jax import load_config
from mmda_jax.evaluation.metrics import accuracy
from mmda_jax.experiment import load_table
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.trial import Trial

ENTANGLED = {"disentangle.knife": "off", "disentangle.id_head": "probe"}


def measure(config: str, overrides: Mapping[str, Any], folder: Path) -> np.ndarray:
    """Means over seeds, in percent: the probe's accuracy, and class accuracy on the test subjects.

    The probe is a logistic regression on one modality's standardised embeddings, fitted to a
    random half of the source rows and scored on the rest. Its scores are averaged over modalities.
    """
    settings = resolve(load_config(config, {**overrides, "method": "source_only"}).to_dict())
    table, scores = load_table(settings), []
    for seed in settings.options.seeds:
        trial = Trial(settings, table, seed, Path(settings.options.cache or folder), Devices.of())
        fitted = list(trial.fit(settings.method, settings.method_settings, folder))
        classifier, pool = fitted[0].classifier, trial.labelled
        order = np.random.default_rng(seed).permutation(len(pool))
        embeddings, subject = (
            trial.inference.embed(classifier, pool.rows)(order),
            pool.domain[order],
        )
        probes = []
        for z in np.split(embeddings, np.cumsum(classifier.widths)[:-1], axis=1):
            probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            probes.append(100 * probe.fit(z[::2], subject[::2]).score(z[1::2], subject[1::2]))
        tests = [trial.predict(classifier, one.holdout)[0] for one in fitted]
        scores.append([np.mean(probes), np.mean([accuracy(test.confusion) for test in tests])])
    return np.mean(scores, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    overrides = dict(item.split("=", 1) for item in options.overrides)
    with tempfile.TemporaryDirectory() as folder:
        for name, changes in (("without", ENTANGLED), ("with", {})):
            probe, classes = measure(options.config, overrides | changes, Path(folder))
            print(f"{name} disentanglement: identity probe {probe:.1f}, classes {classes:.1f}")


if __name__ == "__main__":
    main()
