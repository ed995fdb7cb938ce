"""MuSACo on BAH, as in the supplement's Table 14, with the face network and schedule of BioVid."""

from ml_collections import ConfigDict

from mmda_jax import load_config, modality


def get_config() -> ConfigDict:
    config = load_config("configs/musaco_biovid.py")
    config.data.prepare = "data_prep/bah.py"
    config.data.test_subjects = ("82711", "82585", "82683", "82708", "82632")
    # The further targets of the supplement's Table 4.
    config.data.excluded_subjects = ("82687", "82592", "82598", "82681", "82714")
    config.modalities = {
        "video": config.modalities.video.to_dict(),
        # Our choice: the checkpoint, and that every layer trains.
        "audio": modality("cnn14", weights="cnn14.safetensors", tuned=-1, width=1024),
    }
    config.published = {"Fusion (paper)": {"all": 38.4}, "MuSACo (paper)": {"all": 41.2}}
    return config
