"""MuSACo on BioVid with a ViT for the faces, as in the supplement's Table 16."""

from ml_collections import ConfigDict

from mmda_jax import load_config, modality


def get_config() -> ConfigDict:
    config = load_config("configs/musaco_biovid.py")
    # Our choice: ViT-B/16 from ImageNet, fully tuned, on the faces enlarged to 224 pixels.
    config.modalities.video = modality("vit", tuned=-1, width=1024)
    config.published = {"Fusion (paper)": {"all": 26.2}, "MuSACo (paper)": {"all": 32.4}}
    return config
