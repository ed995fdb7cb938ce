"""SEAL on Daily and Sports Activities: 3 sensors and 18 domains. Set `data.root`."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality, shift


def get_config() -> ConfigDict:
    config = default_config("grid")
    config.data.prepare = "data_prep/dsads.py"
    config.data.test_subjects = ("7", "8")
    config.data.split = "frame"  # The test subjects are other people, so no recording leaks.

    noise, rotation = shift("sensor_noise", scale=1.5), shift("rotation", degrees=60.0)
    config.modalities = {
        "acc": modality("conv", {"noise": noise, "rotation": rotation}),
        "gyro": modality("conv", {"noise": noise, "rotation": rotation}),
        "mag": modality("conv", {"rotation": rotation}),
    }

    config.train.steps_per_epoch = 30

    # Chosen by studies/seal_tuning.py on the smartwatch data's held-out subjects.
    config.ita.reversal = 1.0
    config.daln.discrepancy = 0.1
    config.fdd.discrepancy = 0.5
    return config
