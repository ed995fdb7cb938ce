"""A miniature Kinetics50 with four classes, in READ's layout or in CVDF's."""

import json
from pathlib import Path

import numpy as np

from mmda_jax.miniatures import synthesis
from mmda_jax.storage import generator

CLASSES = ("hurling_(sport)", "push_up", "massaging_person's_head", "playing_flute")
CLOCK = 10  # Blue rises by this much per extracted frame, or per second of video.
_SPLITS = {"train": "train", "test": "val"}


def write(root: Path, scale: int) -> None:
    """READ's extracted frames and sound."""
    for split, count in (("train", 48), ("test", 12)):
        frames, sounds = (f"{x}_{_SPLITS[split]}256_k=50" for x in ("image_mulframe", "audio"))
        entries = []
        for i in range(count * scale):
            name = f"-{split[:2]}_{i:07}" + ".mp4" * (split == "test" and i < 2)
            rng, level = generator(name), i % 4 / 3
            grey = synthesis.portrait(48, 64, rng)
            for k in range(10):
                frame = synthesis.tinted(grey, level, CLOCK * k)
                synthesis.write_image(root / frames / f"frame_{k}" / f"{name}.jpg", frame)
            if (split, i) != ("train", 0):
                sound = synthesis.tone(level, 0.5 if i == 1 else 10, 16_000, rng)
                synthesis.write_sound(root / sounds / f"{name}.wav", sound, 16_000)
            paths = {"wav": f"data_path/{sounds}/{name}.wav", "video_path": f"data_path/{frames}/"}
            entries.append({"video_id": name, "labels": CLASSES[i % 4], **paths})
        (root / f"ks50_{split}_refer.json").write_text(json.dumps({"data": entries}))


def write_videos(root: Path) -> None:
    """CVDF's videos: one clip for each thing that can be odd about them, named after it."""
    clips = {
        "train": ["-whole_clip", "two_seconds", "no_audio___", "empty_file_", "absent_clip"],
        "val": ["replaced___", "other_class"],
    }
    for split, names in clips.items():
        lines = ["label,youtube_id,time_start,time_end,split,is_cc"]
        for i, name in enumerate(names):
            label = "abseiling" if name == "other_class" else CLASSES[i % 4].replace("_", " ")
            lines.append(f'"{label}",{name},12,22,{split},0')
            rng, seconds = generator(name), {"-whole_clip": 12}.get(name, 2)
            grey = synthesis.portrait(48, 64, rng)
            frames = [synthesis.tinted(grey, i % 4 / 3, CLOCK * k / 5) for k in range(5 * seconds)]
            stereo = np.stack([synthesis.tone(x, seconds, 44_100, rng) for x in (i % 4 / 3, 0.9)])
            path = root / split / f"{name}_000012_000022.mp4"
            if name != "absent_clip":
                synthesis.write_video(path, frames, 5, None if "audio" in name else stereo, 44_100)
            if name == "replaced___":
                folder = root / "replacement/replacement_for_corrupted_k400"
                synthesis.made(folder / path.name).write_bytes(path.read_bytes())
            if name in ("replaced___", "empty_file_"):
                path.write_bytes(path.read_bytes()[: 1000 * (name == "replaced___")])
        synthesis.write_lines(root / "annotations" / f"{split}.csv", lines)
