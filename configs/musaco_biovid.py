"""MuSACo on BioVid, as in the supplement's Table 13. docs/reproducing.md says what to download.

The paper seems to test on frames of the clips that it adapts to; `data.split="frame"` does so.
"""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality


def get_config() -> ConfigDict:
    config = default_config("subjects")
    config.data.prepare = "data_prep/biovid.py"
    config.data.test_subjects = (
        *("081014_w_27", "101609_m_36", "112009_w_43", "091809_w_43", "071309_w_21"),
        *("073114_m_25", "080314_w_25", "073109_w_28", "100909_w_65", "081609_w_40"),
    )
    config.data.split = "recording"  # Our choice.
    config.data.cache_trunks = False  # Every layer trains.
    config.modalities = {
        "video": modality("resnet", size=100, tuned=-1, width=1024),  # Our choice: ImageNet's.
        "physio": modality("cnn_lstm", width=1024),  # Our choice: the layers' sizes.
    }

    config.head.update(hidden=1024, dropout=0.5)  # Our choice.
    for stage in (config.source, config.train):
        stage.update(epochs=20, batch_size=32)
        stage.optimizer.update(kind="sgd", rate=1e-4, final_scale=0.2, weight_decay=5e-4)
        stage.optimizer.update(pretrained_scale=1.0, head_scale=10.0)  # Our choice.
    config.musaco.update(fused_agrees=False, min_confident=3)  # The plain form of the method.
    config.published = {
        "Fusion (paper)": {"all": 28.1},
        "MuSACo (paper)": {"all": 35.7},
        "Fine-tuning (paper)": {"all": 69.1},
    }
    return config
