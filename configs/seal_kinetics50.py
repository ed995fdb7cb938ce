"""SEAL on Kinetics50-C, as in the paper's Table 1. docs/reproducing.md says what to download."""

from ml_collections import ConfigDict

from mmda_jax import load_config, modality


def get_config() -> ConfigDict:
    config = load_config("configs/seal_iemocap.py")  # For the schedule, seeds and corruptions.
    config.data.update(prepare="data_prep/kinetics50.py", test_subjects=(), excluded_subjects=())

    # Our choice: the mean over tokens as the head. The paper does not name its checkpoint.
    encoder = {"weights": "cav_mae.safetensors", "tuned": 3, "width": 256, "head": "mean"}
    earlier = config.modalities.to_dict()
    config.modalities = {
        "audio": modality("cav_mae_audio", earlier["audio"]["shifts"], **encoder),
        "video": modality("cav_mae_visual", earlier["video"]["shifts"], **encoder),
    }

    config.published = {
        "DT (paper)": {"source": 72.60, "all": 54.38, "f": 61.28, "u": 47.48},
        "SEAL (paper)": {"source": 75.72, "all": 62.51, "f": 67.56, "u": 57.47},
    }
    return config
