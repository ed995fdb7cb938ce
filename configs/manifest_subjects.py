"""Your own data, adapted to new people, devices or sites. Set `data.manifest`."""

from ml_collections import ConfigDict

from mmda_jax import default_config, default_modalities


def get_config() -> ConfigDict:
    config = default_config("subjects")
    config.method = "braid"
    config.by_kind = default_modalities()

    # An epoch passes over the data, and takes at least this many steps if there is little.
    config.source.min_steps_per_epoch = 30
    config.train.min_steps_per_epoch = 10
    config.train.optimizer.rate = 3e-4
    config.disentangle.update(hidden=32, layers=1, knife_weight=0.1)
    return config
