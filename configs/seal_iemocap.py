"""SEAL on IEMOCAP, as in the paper's Table 1. docs/reproducing.md says what to download."""

from ml_collections import ConfigDict

from mmda_jax import default_config, modality, shift


def get_config() -> ConfigDict:
    config = default_config("grid")
    config.seeds = (0, 1, 2, 3)
    config.data.prepare = "data_prep/iemocap.py"
    # Our choice: one fold of the usual ten, where the test speaker's partner does not train.
    config.data.test_subjects = ("5M",)
    config.data.excluded_subjects = ("5F",)

    # Our choice: the paper names neither its corruptions nor their severity.
    audio_shifts = {
        "gaussian_noise": shift("audio_noise", severity=5),
        "wind": shift("background", file="wind.wav", severity=5),
    }
    video_shifts = {
        "fog": shift("image_corruption", name="fog", severity=5),
        "motion_blur": shift("image_corruption", name="motion_blur", severity=5),
    }
    text_shifts = {"masked": shift("word_mask", share=0.2)}
    paper = {"tuned": 3, "width": 256}
    config.modalities = {
        # Our choice: WavLM's checkpoint, uncased BERT, and the limits on length.
        "audio": modality("wavlm", audio_shifts, head="textcnn", max_seconds=10.0, **paper),
        "video": modality("apvit", video_shifts, weights="apvit.safetensors", head="lstm", **paper),
        "text": modality("bert", text_shifts, head="textcnn", max_tokens=128, **paper),
    }

    config.train.batch_size = 48
    config.train.optimizer.update(kind="adam", rate=1e-3, pretrained_scale=1.0)
    config.train.epochs = 20  # Our choice.
    config.published = {
        "DT (paper)": {"source": 75.81, "all": 49.23, "f": 68.48, "u": 41.21},
        "SEAL (paper)": {"source": 77.12, "all": 60.75, "f": 72.67, "u": 55.78},
    }
    return config
