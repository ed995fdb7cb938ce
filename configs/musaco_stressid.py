"""MuSACo on StressID, as in the supplement's Table 12, with the networks and schedule of BioVid."""

from ml_collections import ConfigDict

from mmda_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("configs/musaco_biovid.py")
    config.data.prepare = "data_prep/stressid.py"
    config.data.test_subjects = (
        *("kycf", "uymz", "h8s1", "ctzy", "p9i3"),
        *("7h5u", "g7r2", "b9w0", "r3zm", "x1q3"),
    )
    config.published = {
        "Fusion (paper)": {"all": 50.5},
        "MuSACo (paper)": {"all": 62.2},
        "Fine-tuning (paper)": {"all": 80.4},
    }
    return config
