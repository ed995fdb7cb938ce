"""MuSACo on the built-in smartwatch data: 7 source subjects and 3 new people."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality


def get_config() -> ConfigDict:
    config = default_config("subjects")
    config.data.prepare = "data_prep/watch.py"
    config.data.test_subjects = ("8", "9", "10")
    # Each recording holds one class, so its first half adapts and its second half tests.
    config.data.split = "time"
    config.data.test_share = 0.5
    config.modalities = {name: modality("conv") for name in ("acc", "gyro")}

    config.source.steps_per_epoch = 30
    config.disentangle.update(hidden=32, layers=1)
    # Chosen on subjects 5 to 7, held out: how people move says much about the exercise too.
    config.disentangle.update(knife_weight=0.1, confusion_weight=0.02, detach_fused=False)

    config.train.steps_per_epoch = 10
    config.train.optimizer.rate = 3e-4

    # Chosen by studies/musaco_tuning.py on subjects 5 to 7, held out.
    config.musaco.class_agnostic = config.musaco_uda.class_agnostic = 0.125
    config.dann.adversarial = config.cdan.adversarial = 0.1
    return config
