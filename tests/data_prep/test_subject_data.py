"""MuSACo's three data sets."""

import numpy as np
import pytest

from mmda_jax.miniatures import bah, biovid, stressid
from tests.data_prep.planted import clock, level, note, pitch, sample


def test_biovid_pairs_frames_51_to_125_with_the_signal_from_two_seconds(prepared):
    root, table = prepared("biovid", lambda root: biovid.write(root, 1))
    assert len(table.ids) == 29 * 75
    assert note(table, "file is missing").endswith("1 (010203_w_30-BL1-081).")
    assert note(table, "No face").endswith("1 (010203_w_30-PA1-001).")
    rows = np.flatnonzero(table.recordings == "081014_w_27-PA3-041")
    frames = np.stack([table.modalities["video"][i] for i in rows])
    assert frames.shape == (75, 100, 100, 3) and set(table.labels[rows]) == {3}
    assert clock(frames) == pytest.approx(np.arange(51, 126), abs=3)
    assert table.starts[rows] == pytest.approx(np.arange(51, 126) / 25)
    assert level(frames) == pytest.approx(0.75, abs=0.03)
    file = root / "biosignals_filtered/081014_w_27/081014_w_27-PA3-041_bio.csv"
    time, gsr = np.loadtxt(file, skiprows=1, usecols=(0, 1)).T
    physio = table.modalities["physio"]
    assert physio[rows[-1]][:, 0] == pytest.approx(gsr[time >= 2e6])
    assert len(set(physio.places[:, 0])) == 29  # A clip's signal is stored once.


@pytest.fixture(scope="module")
def stress(prepared):
    return prepared("stressid", lambda root: stressid.write(root / "StressID Dataset", 1))


def test_stressid_takes_a_frame_a_second_at_any_rate(stress):
    _, table = stress
    for recording, label in (("p000_Math", 1), ("p001_Math", 0)):  # 5 and 15 frames a second
        rows = np.flatnonzero(table.recordings == recording)
        frames = np.stack([table.modalities["video"][i] for i in rows])
        assert clock(frames[1:]) == pytest.approx(10 * np.arange(1, 8), abs=3)
        assert table.labels[rows].tolist() == level(frames).round().tolist() == [label] * 8


@pytest.mark.parametrize("second, first", [(0, 0), (4, 750), (7, 1500)])
def test_stressid_centres_windows_but_keeps_them_inside(stress, second, first):
    root, table = stress
    file = root / "StressID Dataset/Physiological/ab1c/ab1c_Math.txt"
    eda = np.loadtxt(file, delimiter=",", skiprows=1)[:, 2]  # Its columns are reordered.
    expected = ((eda - eda.mean()) / eda.std())[first : first + 2500]
    assert sample(table, "physio", f"ab1c_Math/{second}")[:, 0] == pytest.approx(expected, abs=1e-5)


def test_stressid_accounts_for_every_gap(stress):
    _, table = stress
    assert set(table.subjects) == {"ab1c", "kycf", "p000", "p001"}
    own = set(table.recordings[table.subjects == "ab1c"])
    assert own == {"ab1c_Relax", "ab1c_Stroop", "ab1c_Math"}
    assert ": 6 (wfsl_" in note(table, "does not use")
    assert ": 7 (ab1c_Breathing, s1gn_" in note(table, "file is missing")
    assert note(table, "unusable").endswith("1 (ab1c_Counting1).")
    assert note(table, "signal ends").endswith("2 (ab1c_Relax/6, ab1c_Relax/7).")
    assert note(table, "has a gap").endswith("3 (ab1c_Stroop/0, ab1c_Stroop/1, ab1c_Stroop/2).")


def test_bah_labels_frames_and_centres_a_second_of_sound_on_each(prepared):
    _, table = prepared("bah", lambda root: bah.write(root / "data", 1))
    assert len(table.ids) == 12 * 15 - 1 and "90001" not in table.subjects
    assert note(table, "face is missing").endswith("_Video/1).")
    assert "3 source subjects (published: 143)" in note(table, "Warning")
    rows = np.flatnonzero(table.recordings == "82711_Question_2_2024-01-05 10-00-00_Video")
    frames = np.stack([table.modalities["video"][i] for i in rows])
    assert clock(frames) == pytest.approx(10 * np.arange(15), abs=4.9)
    assert table.labels[rows].tolist() == level(frames).round().tolist() == [0] * 10 + [1] * 5
    assert table.starts[rows] == pytest.approx(np.arange(15) / 5)
    sounds = [table.modalities["audio"][i] for i in rows]
    assert {(sound.rate, len(sound.waveform)) for sound in sounds} == {(32_000, 32_000)}
    assert not sounds[0].waveform[:16_000].any() and not sounds[-1].waveform[17_000:].any()
    halves = [sounds[10]._replace(waveform=half) for half in np.split(sounds[10].waveform, 2)]
    assert [pitch(half) for half in halves] == pytest.approx([0, 1], abs=0.01)
