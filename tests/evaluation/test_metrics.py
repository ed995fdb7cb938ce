import numpy as np
import pytest
from sklearn.metrics import f1_score

from mmda_jax.evaluation.metrics import METRICS, confusion_matrix, macro_f1, weighted_f1
from tests import references


def test_match_the_reference_with_absent_classes():
    reference = references.load("f1")
    confusion = confusion_matrix(reference["inputs"]["y_true"], reference["inputs"]["y_pred"], 6)
    assert np.array_equal(confusion, reference["outputs"]["confusion"])
    for name, metric in METRICS.items():
        assert metric(confusion) == pytest.approx(100 * reference["outputs"][name.split("_")[0]])


@pytest.mark.parametrize("seed", range(5))
def test_match_scikit_learn_on_imbalanced_data(seed):
    labels, predicted = np.random.default_rng(seed).choice(4, (2, 30), p=[0.7, 0.2, 0.07, 0.03])
    confusion = confusion_matrix(labels, predicted, 5)
    for metric, average in ((macro_f1, "macro"), (weighted_f1, "weighted")):
        assert metric(confusion) == pytest.approx(
            100 * f1_score(labels, predicted, average=average)
        )
