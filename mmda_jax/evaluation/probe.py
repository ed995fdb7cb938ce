"""How much of who a person is remains in the embeddings."""

from collections.abc import Sequence

import numpy as np

MAX_ROWS = 10_000


def identity_probe(embeddings: Sequence[np.ndarray], subjects: np.ndarray) -> float:
    """A fresh logistic regression's accuracy at naming the subject, averaged over modalities.

    It is fitted to the even rows, standardised, and scored in percent on the odd ones.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    scores = [probe.fit(z[::2], subjects[::2]).score(z[1::2], subjects[1::2]) for z in embeddings]
    return float(100 * np.mean(scores))
