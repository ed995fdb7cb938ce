"""Pictures, sounds and signals that show a class, and writers that use the real codecs."""

import functools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from mmda_jax.data.media import resize

MACOS_TWIN = bytes.fromhex("00051607ff")


@functools.cache
def _face(side: int) -> np.ndarray:
    """NASA's public-domain portrait of Eileen Collins, which scikit-image ships, in grey."""
    from skimage.data import astronaut

    return resize(astronaut()[50:190, 155:295], side, side).mean(-1) / 255


def portrait(height: int, width: int, rng: np.random.Generator, face: bool = True) -> np.ndarray:
    """A grey picture in [0, 1] with a face right of its centre, and its own grain."""
    grey = np.full((height, width), 0.5)
    if face:
        side = min(height, width) * 7 // 8
        top, left = (height - side) // 2, (width - side) * 3 // 4
        grey[top : top + side, left : left + side] = _face(side)
    return np.clip(grey + rng.normal(0, 0.01, grey.shape), 0, 1)


def tinted(grey: np.ndarray, level: float, clock: float = 0.0) -> np.ndarray:
    """An RGB frame. Red's share of red and green is 0.2 + 0.6 `level`, and blue is `clock`."""
    red = 0.2 + 0.6 * level
    channels = [grey * red * 300, grey * (1 - red) * 300, np.full(grey.shape, clock)]
    return np.stack(channels, -1).round().astype(np.uint8)


def tone(level: float, seconds: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """A noisy tone of 250 Hz at `level` 0, and four octaves higher at 1."""
    times = np.arange(round(seconds * rate)) / rate
    wave = np.sin(2 * np.pi * (250 * 16**level * times + rng.random()))
    return (0.3 * wave + rng.normal(0, 0.01, len(times))).astype(np.float32)


def conductance(level: float, steps: int, rng: np.random.Generator) -> np.ndarray:
    """A noisy wave around 2 that quickens with `level`."""
    phase = np.arange(steps) * (1 + 8 * level) / 500 + rng.random()
    return 2 + np.sin(2 * np.pi * phase) + rng.normal(0, 0.05, steps)


def made(path: Path) -> Path:
    """`path`, once its folder exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_lines(path: Path, lines: Iterable[str], end: str = "\n") -> None:
    made(path).write_bytes("".join(line + end for line in lines).encode())


def write_twin(path: Path) -> None:
    """Writes the binary side file that macOS puts beside `path` in an archive."""
    made(path.with_name(f"._{path.name}")).write_bytes(MACOS_TWIN)


def write_sound(path: Path, waveform: np.ndarray, rate: int) -> None:
    import soundfile

    soundfile.write(made(path), waveform, rate, "PCM_16")


def write_image(path: Path, frame: np.ndarray) -> None:
    from PIL import Image

    Image.fromarray(frame).save(made(path), quality=92)


def write_video(
    path: Path,
    frames: Iterable[np.ndarray],
    fps: Fraction | int,
    stereo: np.ndarray | None = None,
    rate: int = 48_000,
) -> None:
    """MPEG-4 in an .avi file, or H.264 in an .mp4 file with `stereo` [2, time] as AAC."""
    import av

    with av.open(made(path), "w") as container:
        if path.suffix == ".avi":
            video = container.add_stream("mpeg4", fps, {"qmax": "2"})
        else:
            video = container.add_stream("libx264", fps, {"crf": "12", "preset": "superfast"})
        audio = None if stereo is None else container.add_stream("aac", rate, layout="stereo")
        for i, frame in enumerate(frames):
            if i == 0:
                video.codec_context.height, video.codec_context.width = frame.shape[:2]
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(video.encode())
        if audio is not None and stereo is not None:
            sound = av.AudioFrame.from_ndarray(stereo, "fltp", "stereo")
            sound.rate, sound.pts = rate, 0
            container.mux([*audio.encode(sound), *audio.encode()])
