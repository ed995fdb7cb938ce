"""MuSACo on RAVDESS: 16 source actors and 4 new ones. Set `data.root`."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality


def get_config() -> ConfigDict:
    config = default_config("subjects")
    config.data.prepare = "data_prep/ravdess.py"
    config.data.test_subjects = ("17", "18", "19", "20")
    config.data.test_share = 0.5  # An actor has only 60 clips.
    config.modalities = {
        # Cut in the middle: the top layers of a speech recogniser keep little but the words.
        "audio": modality(
            "wav2vec2", weights="facebook/wav2vec2-base-960h", layers=6, tuned=0, head="mean_std"
        ),
        "face": modality("vector"),
    }

    config.source.steps_per_epoch = 30
    config.disentangle.update(hidden=32, layers=1)

    config.train.steps_per_epoch = 10
    config.train.optimizer.rate = 3e-4
    return config
