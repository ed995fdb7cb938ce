"""Decoding of sound, video and images, with errors that name the file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmda_jax.core import Audio, UserError, require

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
CONTAINED_SOUND_SUFFIXES = (".m4a", ".aac")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif")

# Playlists are not among these formats, so decoding opens no connection and no other file.
_SAFE = {"format_whitelist": "mov,matroska,avi,mpeg,aac", "protocol_whitelist": "none"}
_SLACK_SECONDS = 0.05
_TRUNCATED_SECONDS = 0.5


def read_audio(path: Path, start: float | None = None, end: float | None = None) -> Audio:
    """A sound file, or a span of it, as the mean of its channels at its own rate."""
    import soundfile

    require(path.is_file(), f"The audio file {path} does not exist.")
    try:
        with soundfile.SoundFile(path) as file:
            rate, span = file.samplerate, _span(path, file.frames / file.samplerate, start, end)
            first, stop = (min(round(seconds * rate), file.frames) for seconds in span)
            file.seek(first)
            channels = file.read(stop - first, dtype="float32", always_2d=True)
            # libsndfile reads a WAV file that was cut short, and only logs it. Pipes write ~2^31.
            declared = re.search(r"(?:data|SSND) : (\d+) \(should be", file.extra_info)
    except soundfile.LibsndfileError as error:
        raise UserError(f"Cannot decode {path}: {error.error_string}") from error
    require(len(channels) > 0, f"{path} holds no sound.")
    whole = len(channels) >= stop - first - _SLACK_SECONDS * rate
    require(whole and not (declared and int(declared[1]) < 2**31 - 2**16), f"{path} is truncated.")
    require(bool(np.isfinite(channels).all()), f"{path} holds NaN or infinite samples.")
    return Audio(channels.mean(1), rate)


def read_sound_track(
    path: Path, start: float | None = None, end: float | None = None, channel: int | None = None
) -> Audio | None:
    """A container's sound on the clock of its video, or None if it has none.

    It is the mean of the channels, or the one channel that is asked for.
    """
    import av

    with _opened(path) as container:
        if not container.streams.audio:
            return None
        stream = container.streams.audio[0]
        origin, duration = _clock(container)
        start, end = _span(path, duration, start, end)
        rate, planar = stream.codec_context.rate, av.AudioResampler("fltp")
        waveform, reached = np.zeros(round((end - start) * rate), np.float32), 0
        for frame in _decode(container, stream, origin + start - _TRUNCATED_SECONDS):
            if frame.time - origin >= end:
                break
            channels = np.concatenate([part.to_ndarray() for part in planar.resample(frame)], 1)
            mono = channels.mean(0) if channel is None else channels[channel]
            at = round((frame.time - origin - start) * rate)
            # Containers round timestamps, so only a real gap moves the sound.
            at = reached if reached and abs(at - reached) < 0.005 * rate else at
            piece = mono[max(-at, 0) : max(len(waveform) - at, 0)]
            reached = max(at, 0) + len(piece)
            waveform[max(at, 0) : reached] = piece
        stated = float(stream.duration * stream.time_base) if stream.duration else end
    require(reached > 0, f"{path} holds no sound between {start:g} and {end:g} s.")
    missing = min(end, stated) - start - reached / rate
    require(missing < _TRUNCATED_SECONDS, f"{path} is truncated.")
    return Audio(waveform[:reached], rate)


def video_duration(path: Path) -> float:
    """A video's length in seconds."""
    with _opened(path) as container:
        return _clock(container)[1]


def frame_times(path: Path) -> list[float]:
    """When each frame of a video shows, in seconds. Nothing is decoded."""
    with _opened(path) as container:
        require(bool(container.streams.video), f"{path} holds no video.")
        stream, origin = container.streams.video[0], _clock(container)[0]
        packets = (p for p in container.demux(stream) if p.pts is not None and not p.is_discard)
        times = sorted(max(float(p.pts * stream.time_base) - origin, 0.0) for p in packets)
    require(bool(times), f"{path} holds no frame.")
    return times


def frames_at(path: Path, times: Sequence[float] | np.ndarray) -> Iterator[np.ndarray]:
    """The upright RGB frame that shows at each of the rising `times`, decoding the file once.

    A time past the end gives the last frame.
    """
    with _opened(path) as container:
        require(bool(container.streams.video), f"{path} holds no video.")
        stream, (origin, duration) = container.streams.video[0], _clock(container)
        frames = _decode(container, stream, origin + min(times[0], duration))
        shown, following = next(frames, None), next(frames, None)
        if shown is None:
            raise UserError(f"{path} holds no frame.")
        for time in times:
            while following is not None and following.time - origin <= time + 1e-4:
                shown, following = following, next(frames, None)
            if following is None:
                last = shown.time + float((shown.duration or 0) * stream.time_base) - origin
                require(min(time, duration) - last < _TRUNCATED_SECONDS, f"{path} is truncated.")
            yield np.rot90(shown.to_ndarray(format="rgb24"), round(shown.rotation / 90))


def read_video(
    path: Path, start: float | None = None, end: float | None = None, count: int = 8
) -> np.ndarray:
    """`count` frames at evenly spaced times, shrunk to a short side of at most 256 pixels."""
    start, end = _span(path, video_duration(path), start, end)
    times = start + (end - start) * (np.arange(count) + 0.5) / count
    # The frame at the very end is read only to notice a truncated file.
    *frames, _ = frames_at(path, [*times, end])
    height, width = frames[0].shape[:2]
    scale = min(256 / min(height, width), 1)
    return np.stack([resize(f, round(height * scale), round(width * scale)) for f in frames])


def read_image(path: Path) -> np.ndarray:
    """An upright uint8 RGB image. What is transparent becomes white."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")) as stored:
            image = ImageOps.exif_transpose(stored)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot decode {path}: {error}") from error
    require(image.mode not in ("I", "F"), f"{path} has 32-bit pixels. Save it with 8 or 16 bits.")
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """A uint8 image at another size, by bicubic interpolation."""
    from PIL import Image

    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    require(path.is_file(), f"The file {path} does not exist.")
    require(path.stat().st_size > 0, f"{path} is empty.")
    try:
        with path.open("rb") as file, av.open(file, "r", container_options=_SAFE) as container:
            yield container
    except av.FFmpegError as error:
        raise UserError(f"Cannot decode {path}: {error.strerror}.") from error


def _clock(container: Any) -> tuple[float, float]:
    """When the video, or else the sound, starts on the container's clock, and how long it lasts."""
    stream = (container.streams.video or container.streams.audio or container.streams)[0]
    origin = float((stream.start_time or 0) * stream.time_base)
    if stream.duration or container.duration:
        return origin, float((stream.duration or 0) * stream.time_base) or container.duration / 1e6
    # A browser's recording states no length, so its packets are counted.
    packets = (packet for packet in container.demux(stream) if packet.pts is not None)
    end = max((packet.pts + (packet.duration or 0) for packet in packets), default=0)
    container.seek(0)
    return origin, float(end * stream.time_base) - origin


def _decode(container: Any, stream: Any, seconds: float) -> Iterator[Any]:
    """The stream's frames, from the last keyframe before `seconds`."""
    if seconds > 1:
        container.seek(int((seconds - 1) / stream.time_base), stream=stream)
    return (frame for frame in container.decode(stream) if frame.time is not None)


def _span(
    path: Path, duration: float, start: float | None, end: float | None
) -> tuple[float, float]:
    require(duration > 0, f"{path} holds no sound or picture.")
    start, end = start or 0.0, duration if end is None else end
    require(
        start < duration and end <= duration + _SLACK_SECONDS,
        f"the span from {start:g} to {end:g} s is not within {path}, which lasts {duration:g} s.",
    )
    return start, min(end, duration)
