import shutil

import pytest

from mmda_jax.miniatures import kinetics50
from tests.data_prep.planted import clock, level, note, pitch, sample


def test_reads_extracted_frames_and_sound(prepared):
    def write(root):
        kinetics50.write(root, 1)
        copy = root / "audio_train256_k=50/-tr_0000002.wav"
        shutil.copy(root / "audio_val256_k=50/-te_0000002.wav", copy)

    _, table = prepared("kinetics50", write)
    assert len(set(table.classes)) == 50
    assert sorted(set(table.labels)) == [10, 29, 44, 48]  # As in READ's list of classes.
    assert (table.splits == "train").sum() == 46 and (table.splits == "test").sum() == 12
    assert note(table, "file is missing").endswith("1 (-tr_0000000).")
    assert note(table, "same sound").endswith("1 (-tr_0000002).")
    assert "12 test clips (published: 2,466)" in note(table, "Warning")
    frame, sound = (sample(table, m, "-te_0000001.mp4") for m in ("video", "audio"))
    assert frame.shape == (224, 224, 3) and clock(frame) == pytest.approx(50, abs=3)
    assert [level(frame), pitch(sound)] == pytest.approx([1 / 3, 1 / 3], abs=0.03)
    assert len(sound.waveform) == 8000


def test_reads_videos(prepared):
    _, table = prepared("kinetics50", lambda root: kinetics50.write_videos(root / "k400"))
    assert table.ids.tolist() == ["-whole_clip", "replaced___", "two_seconds"]
    assert table.splits.tolist() == ["train", "test", "train"]
    assert table.classes[table.labels[2]] == "push_up"
    assert note(table, "file is missing").endswith("1 (absent_clip).")
    assert note(table, "file is unusable").endswith("2 (empty_file_, no_audio___).")
    for name, seconds, first_channel in (("-whole_clip", 10, 0), ("two_seconds", 2, 1 / 3)):
        assert clock(sample(table, "video", name)) == pytest.approx(10 * seconds / 2, abs=3)
        sound = sample(table, "audio", name)
        assert (sound.rate, len(sound.waveform)) == (16_000, 16_000 * seconds)
        # A mix with the second channel would halve the amplitude of 0.3.
        assert sound.waveform.std() == pytest.approx(0.3 / 2**0.5, rel=0.1)
        assert pitch(sound) == pytest.approx(first_channel, abs=0.01)
