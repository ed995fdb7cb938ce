"""Two steps of seal_iemocap with full-size encoders on the miniature, and their peak memory.

BERT is the published one, and is downloaded. WavLM and APViT have random weights.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from mmda_jax.miniatures import weights, write_miniature


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config, *small = write_miniature("seal_iemocap", folder / "miniature")
        wavlm = weights.write_wavlm(folder / "wavlm", layers=12, size=weights.BASE_SPEECH)
        apvit = weights.write_apvit(folder / "apvit.safetensors", channels=64, width=768)
        settings = {
            "modalities.audio.encoder.weights": wavlm,
            "modalities.video.encoder.weights": apvit,
            "modalities.video.encoder.frames": 2,
            "data.excluded_subjects": "2F,2M,5F",
            "seeds": 0,
            "compare": False,
            "train.epochs": 1,
            "train.steps_per_epoch": 2,
            "train.batch_size": 4,
        }
        arguments = [config, f"--workdir={folder / 'run'}", *(x for x in small if "root=" in x)]
        arguments += [f"--config.{key}={value}" for key, value in settings.items()]
        subprocess.run([sys.executable, "run.py", *arguments], check=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
