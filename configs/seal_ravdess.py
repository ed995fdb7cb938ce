"""SEAL on RAVDESS: speech through a frozen wav2vec2, and facial action units. Set `data.root`."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality, shift


def get_config() -> ConfigDict:
    config = default_config("grid")
    config.data.prepare = "data_prep/ravdess.py"
    config.data.test_subjects = ("17", "18", "19", "20")
    config.data.shifts_follow_seed = False  # So that seeds share the trunk cache.

    audio_shifts = {
        "noise": shift("audio_noise", snr_db=5.0),
        # A clip of ESC-10, in a folder beside the data set's.
        "rain": shift("background", snr_db=5.0, file="../esc10/audio/rain/1-26222-A.ogg"),
    }
    config.modalities = {
        # Cut in the middle: the top layers of a speech recogniser keep little but the words.
        "audio": modality(
            "wav2vec2",
            audio_shifts,
            weights="facebook/wav2vec2-base-960h",
            layers=6,
            tuned=0,
            head="mean_std",
        ),
        "face": modality("vector", {"noise": shift("sensor_noise", scale=1.5)}),
    }

    config.train.steps_per_epoch = 30
    return config
