import socket

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from PIL import Image

from mmda_jax import UserError
from mmda_jax.data import media
from mmda_jax.data.clips import Clip
from mmda_jax.models.pretrained.audio import Resampler
from tests.own_data.files import write_video

UNEVEN = [0, 0.1, 0.2, 0.3, 1.0, 1.05, 1.1, 1.9, 2.0]


def tone(seconds, rate):
    return 0.5 * np.sin(2 * np.pi * 200 * np.arange(round(seconds * rate)) / rate)


def test_stereo_24_bit_sound_keeps_its_duration_and_level_at_the_encoders_rate(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([tone(1, 44_100)] * 2, 1), 44_100, "PCM_24")
    waveform = Resampler(16_000, 1)(media.read_audio(tmp_path / "a.wav"))
    assert_allclose(waveform[100:-100], tone(1, 16_000)[100:-100], atol=1e-3)


def test_frames_go_by_timestamp_and_the_sound_stays_aligned(tmp_path):
    clock = np.arange(96_000) / 96_000  # The mean of the two channels is a quarter of the time.
    path = write_video(tmp_path / "a.mov", UNEVEN, sound=np.stack([clock, 0 * clock]))
    frames = media.read_video(path, 0.5, 1.5, count=4)  # At 0.625, 0.875, 1.125 and 1.375 s.
    assert (frames[:, 16, 32, 1] / 10).round().tolist() == [3, 3, 6, 6]
    assert media.frame_times(path) == pytest.approx(UNEVEN)
    waveform, rate = media.read_sound_track(path, 0.5, 1.5)
    assert_allclose(4 * waveform, 0.5 + np.arange(rate) / rate, atol=1e-4)


def test_a_rotated_video_is_upright_and_one_without_sound_has_none(tmp_path):
    path = write_video(tmp_path / "a.mp4", UNEVEN, rotation=90)  # Counter-clockwise.
    frame = media.read_video(path, count=1)[0]
    assert frame.shape == (64, 32, 3)
    assert frame[:, 0].min() > 240 > frame[:, -1].max()
    assert Clip(path, sound=True).read()[0] is None


def test_images_are_upright_and_keep_sixteen_bit_contrast(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "a.jpg", exif=exif)
    assert media.read_image(tmp_path / "a.jpg").shape == (4, 2, 3)
    Image.fromarray(np.array([[256, 51200]], np.uint16)).save(tmp_path / "a.png")
    assert media.read_image(tmp_path / "a.png")[0, :, 0].tolist() == [1, 200]


@pytest.mark.parametrize("kept", [0.0, 0.6])
@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp4", "a.npy", "a.png"])
def test_an_empty_or_truncated_file_is_refused(tmp_path, name, kept):
    path, noise = tmp_path / name, np.random.default_rng(0).uniform(0, 0.9, (300, 100))
    {
        ".mp4": lambda: write_video(path, np.arange(25) / 5),
        ".npy": lambda: np.save(path, noise),
        ".png": lambda: Image.fromarray((255 * noise).astype(np.uint8)).save(path),
    }.get(path.suffix, lambda: soundfile.write(path, noise.ravel(), 8000))()
    Clip(path).read()
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * (0.9 if kept and name == "a.mp4" else kept))])
    with pytest.raises(UserError, match=name):
        Clip(path).read()


def test_a_span_past_the_end_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(1, 8000), 8000)
    assert len(Clip(tmp_path / "a.wav", 0.25, 0.75).read()[0].waveform) == 4000
    with pytest.raises(UserError, match="which lasts 1 s"):
        Clip(tmp_path / "a.wav", 250, 750).read()


def test_a_playlist_opens_no_connection_and_no_other_file(tmp_path):
    write_video(tmp_path / "real.mp4", UNEVEN)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        remote = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        for text in (remote, "ffconcat version 1.0\nfile real.mp4\n"):
            (tmp_path / "list.mp4").write_text(text)
            with pytest.raises(UserError, match="Cannot decode"):
                Clip(tmp_path / "list.mp4").read()
        with pytest.raises(BlockingIOError):
            server.accept()


SERIES = "time,x,y\n10,0.5,-1\n10.5,1.5,2\n11,2.5,3e0\n11.5,3.5,4\n"


@pytest.mark.parametrize(
    "text",
    [
        SERIES,
        SERIES.replace("-", "\N{MINUS SIGN}"),
        SERIES.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Watch export\n\n" + SERIES.upper().replace(",", "\t") + "\n\n",
        "".join(f"{i or ''},{line}\n" for i, line in enumerate(SERIES.splitlines())),
    ],
)
def test_a_series_is_cut_by_its_clock_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8", newline="")
    values, layout = Clip(tmp_path / "a.csv", 0.5, 1.5).read()
    assert (values.tolist(), layout.names, layout.rate) == ([[1.5, 2], [2.5, 3]], ("x", "y"), 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,nan\n", "row 3: 'nan'"),
        ("x,y\n1,nan\n3,4\n5,6\n", "row 2: 'nan'"),
        ("x,y\n1,2\n3,\n4,5\n", "row 3: ''"),
        ("x;y\n1,5;2\n3.5;4\n", "decimal mark"),
        ("x,y\nabout 1,2.5\n3,4\n", "row 2 mixes numbers and words"),
        ("time,x\nnan,1\n1,2\n", "its times must be numbers"),
        ("eda\n1,5\n2,5\n", "decimal"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "decimal"),
    ],
)
def test_an_unclear_series_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        Clip(tmp_path / "a.csv").read()


def test_numbered_columns_are_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n0.5,2\n1.5,3\n")
    assert Clip(tmp_path / "a.csv").read()[0].tolist() == [[0.5, 2], [1.5, 3]]


def test_an_array_is_cut_only_at_a_known_rate_and_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(20.0)[:, None])
    assert Clip(tmp_path / "a.npy", 1, 1.5, 4).read()[0].ravel().tolist() == [4, 5]
    with pytest.raises(UserError, match="_rate"):
        Clip(tmp_path / "a.npy", 1, 1.5).read()
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(UserError, match="not a whole array of numbers"):
        Clip(tmp_path / "a.npy").read()
