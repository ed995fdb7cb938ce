"""A small manifest with real files, as a user would have them."""

import csv
from fractions import Fraction

import av
import numpy as np
import soundfile
from PIL import Image

CLASSES = ("happy", "NA", "triste é")
SUBJECTS = ("007", "b", "c", "d")
# Encoders that need no download, and a short training.
QUICK = [
    "--config.by_kind.audio.encoder.kind=spectrogram",
    *(f"--config.by_kind.{kind}.encoder.width=16" for kind in ("audio", "series", "small_image")),
    "--config.train.epochs=2",
    "--config.train.batch_size=8",
]


def write_rows(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_samples(folder, modalities=("motion",), per_class=4):
    """Rows whose files reveal their class. Sound and motion vary in length."""
    rng, rows = np.random.default_rng(0), []
    for subject in SUBJECTS:
        for c, label in enumerate(CLASSES * per_class):
            c, name = c % 3, f"{subject}-{c}"
            motion = 2 * np.eye(3)[c] + rng.normal(size=(rng.integers(17, 24), 3))
            time = np.arange(rng.integers(2700, 3600)) / 8000
            picture = 150 * np.eye(3)[c] + rng.uniform(0, 100, (12, 12, 3))
            row = {"id": name, "label": label, "subject": subject}
            if "motion" in modalities:
                np.save(folder / row.setdefault("motion", f"{name}.npy"), motion)
            if "audio" in modalities:
                tone = 0.3 * np.sin(2 * np.pi * 700 * (1 + c) * time) + rng.normal(
                    0, 0.02, len(time)
                )
                soundfile.write(folder / row.setdefault("audio", f"{name}.wav"), tone, 8000)
            if "photo" in modalities:
                image = Image.fromarray(picture.astype(np.uint8))
                image.save(folder / row.setdefault("photo", f"{name}.png"))
            rows.append(row)
    return rows


def write_video(path, times, *, sound=None, rate=48_000, rotation=0):
    """Frame i shows from times[i], has brightness 10 i, and is white along its top edge."""
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        video = container.add_stream("libx264", width=64, height=32, time_base=Fraction(1, 1000))
        video.codec_context.time_base = Fraction(1, 1000)
        video.codec_context.options = {"crf": "0", "bf": "0"}
        if rotation:
            video.set_display_rotation(rotation)
        if sound is not None:
            audio = container.add_stream("pcm_s24le", rate=rate, layout="stereo")
        for i, time in enumerate(times):
            pixels = np.full((32, 64, 3), 10 * i, np.uint8)
            pixels[:4] = 255
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound is not None:
            frame = av.AudioFrame.from_ndarray(sound.astype(np.float32), "fltp", "stereo")
            frame.rate, frame.pts = rate, 0
            container.mux([*audio.encode(frame), *audio.encode()])
    return path
