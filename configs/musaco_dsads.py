"""MuSACo on Daily and Sports Activities: 6 source subjects and 2 new people. Set `data.root`."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality


def get_config() -> ConfigDict:
    config = default_config("subjects")
    config.data.prepare = "data_prep/dsads.py"
    config.data.test_subjects = ("7", "8")
    # Each recording holds one class, so its first half adapts and its second half tests.
    config.data.split = "time"
    config.data.test_share = 0.5
    config.modalities = {name: modality("conv") for name in ("acc", "gyro", "mag")}

    config.source.steps_per_epoch = 30
    config.disentangle.update(hidden=32, layers=1)
    config.disentangle.knife_weight = 0.1  # Chosen on subjects 5 and 6, held out.

    config.train.steps_per_epoch = 10
    config.train.optimizer.rate = 3e-4

    # Chosen by studies/musaco_tuning.py on the smartwatch data's held-out subjects.
    config.musaco.class_agnostic = config.musaco_uda.class_agnostic = 0.125
    config.dann.adversarial = config.cdan.adversarial = 0.1
    return config
