"""A miniature BAH. A video's last second is positive, unless the subject has no other video."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mmda_jax.miniatures import synthesis
from mmda_jax.storage import generator

TARGET, OTHER_TARGET = "82711", "82687"
FPS, CLOCK = 5, 10  # Blue rises by `CLOCK` per frame.
_VIDEOS = {  # The paper does not use 90001.
    "train": {"82553": 3, "82554": 3, "82567": 1},
    "val": {"90001": 1},
    "test": {TARGET: 4, OTHER_TARGET: 1},
}
_ENDINGS = ("_10-00-00_Video", " 10-00-00_Video", "_10-00-00_Video-DESKTOP-NQ55E0P")
_FRAMES, _RATE = 15, 48_000


def write(root: Path, scale: int) -> None:
    lists = defaultdict(list)
    for split, subjects in _VIDEOS.items():
        for subject, count in subjects.items():
            for i in range(count * scale):
                name = f"{subject}_Question_{i % 7 + 1}_{2024 + i // 7}-01-05{_ENDINGS[i % 3]}"
                video = f"Videos/{subject}/Visite_1/{name}.mp4"
                labels = [int(count > 1 and k >= _FRAMES - FPS) for k in range(_FRAMES)]
                _write_video(root, video, labels)
                lists[f"split/{split}.txt"].append(f"{video},{max(labels)},Well, a café,\u200b no.")
                lines = [f"{video}/frame-{k}.jpg,{label}" for k, label in enumerate(labels)]
                lists[f"split-frames/{split}.txt"] += sorted(lines)  # frame-10 before frame-2
    for name, lines in lists.items():
        synthesis.write_lines(root / name, lines)
    (root / "cropped-aligned-faces" / lists["split-frames/train.txt"][1][:-2]).unlink()
    synthesis.write_twin(root / "__MACOSX/split-frames/train.txt")


def _write_video(root: Path, video: str, labels: list[int]) -> None:
    rng = generator(video)
    grey = synthesis.portrait(48, 48, rng)
    frames = [synthesis.tinted(grey, label, CLOCK * k) for k, label in enumerate(labels)]
    for k, frame in enumerate(frames):
        synthesis.write_image(root / "cropped-aligned-faces" / video / f"frame-{k}.jpg", frame)
    # The sound ends before the picture does.
    sound = np.concatenate([synthesis.tone(label, 1 / FPS, _RATE, rng) for label in labels[:-1]])
    synthesis.write_video(root / video, frames, FPS, np.stack([sound, sound]), _RATE)
