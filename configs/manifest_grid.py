"""Your own data, adapted to degraded sensors. Set `data.manifest`.

The shifts are those in its `<modality>_condition` columns, or else a noise for each modality.
"""

from ml_collections import ConfigDict

from mmda_jax import default_config, default_modalities


def get_config() -> ConfigDict:
    config = default_config("grid")
    config.method = "braid"
    config.by_kind = default_modalities(shifted=True)
    config.data.shifts_follow_seed = False  # So that seeds share the trunk cache.

    # An epoch passes over the source, and takes at least this many steps if it is small.
    config.train.min_steps_per_epoch = 30
    return config
