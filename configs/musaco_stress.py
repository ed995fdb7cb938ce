"""MuSACo on wrist physiology, with sensors from 1 to 64 Hz. Set `data.root`.

The stress and rest labels are model-labelled.
"""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality


def get_config() -> ConfigDict:
    config = default_config("subjects")
    config.data.prepare = "data_prep/wearable_stress.py"
    config.data.test_subjects = ("S13", "S14", "S15", "f13", "f14", "f15")
    # A person has only six or eight labelled spans. A random few would often hold one class,
    # whereas both halves of the session hold rest and stress.
    config.data.split = "recording_order"
    config.data.test_share = 0.5
    config.modalities = {
        "acc": modality("cnn_lstm", width=64, stride=4),
        "bvp": modality("cnn_lstm", width=64, stride=8),
        "eda": modality("cnn_lstm", width=64, stride=1),
        "hr": modality("cnn_lstm", width=64, stride=1),
    }

    config.source.steps_per_epoch = 30
    config.disentangle.update(hidden=32, layers=1)

    config.train.optimizer.rate = 3e-4
    return config
