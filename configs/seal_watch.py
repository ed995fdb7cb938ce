"""SEAL on the built-in smartwatch data: 2 sensors with 3 conditions each, so 9 domains."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality, shift


def get_config() -> ConfigDict:
    config = default_config("grid")
    config.data.prepare = "data_prep/watch.py"
    config.data.test_subjects = ("8", "9", "10")
    config.data.split = "frame"  # The test subjects are other people, so no recording leaks.

    shifts = {
        "noise": shift("sensor_noise", scale=1.5),
        "rotation": shift("rotation", degrees=60.0),
    }
    config.modalities = {"acc": modality("conv", shifts), "gyro": modality("conv", shifts)}

    config.train.steps_per_epoch = 30

    # Chosen by studies/seal_tuning.py on subjects 5 to 7, held out.
    config.ita.reversal = 1.0
    config.daln.discrepancy = 0.1
    config.fdd.discrepancy = 0.5
    return config
