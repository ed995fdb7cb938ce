import shutil

import numpy as np
import pytest

from mmda_jax import UserError
from mmda_jax.files import load_function
from mmda_jax.miniatures import iemocap
from tests.data_prep.planted import clock, level, note, pitch, sample


@pytest.fixture(scope="module")
def made(prepared):
    return prepared("iemocap", lambda root: iemocap.write(root / "IEMOCAP_full_release", 1))


@pytest.fixture
def table(made):
    return made[1]


def test_keeps_four_classes_and_counts_the_rest(table):
    # Seven dialogs, each with four utterances per class and six of other emotions.
    assert len(table.ids) == 7 * 16 - 1
    assert sorted(np.bincount(table.labels)) == [27, 28, 28, 28]
    assert ": 42 (" in note(table, "not one of the four")
    assert note(table, "sound is missing").endswith("1 (Ses01F_impro01_M001).")
    assert "111 utterances (published: 5,531)" in note(table, "Warning")
    assert note(table, "No face").endswith("1 (Ses02M_script01_1b right).")


def test_the_speaker_is_named_by_the_last_field(table):
    speakers = dict(zip(table.ids, table.subjects, strict=True))
    assert speakers["Ses02F_impro01_M000"] == speakers["Ses02M_script01_1b_M003"] == "2M"
    assert set(table.subjects) == {"1F", "1M", "2F", "2M", "5F", "5M"}


def test_frames_come_from_the_speakers_half(table):
    # The listener's half has level 1/2, which is no class's.
    assert {(name[5], name[-4]) for name in table.ids} == {(a, b) for a in "FM" for b in "FM"}
    for clip, label in zip(table.modalities["video"], table.labels, strict=True):
        assert clip.shape == (8, 224, 224, 3)
        assert level(clip[1:]) == pytest.approx(label / 3, abs=0.08)


def test_the_left_half_is_the_actor_in_the_dialogs_name():
    utterance = load_function("data_prep/iemocap.py", "Utterance")
    names = ["Ses02F_impro04_F000", "Ses02M_impro04_M000", "Ses02F_impro04_M000"]
    names.append("Ses05M_script01_1b_F000")
    assert [utterance(name, 0, 1, 0, "").side for name in names] == [0, 0, 1, 1]


def test_frames_are_taken_by_time_and_stop_at_the_last(table):
    for i in np.flatnonzero(table.recordings == "Ses05M_impro01"):
        seconds = 0.7 if table.starts[i] > 8.3 else 0.4
        times = np.minimum(table.starts[i] + seconds * (np.arange(8) + 0.5) / 8, 8.76)
        assert clock(table.modalities["video"][i]) == pytest.approx(10 * times, abs=3)


def test_sound_and_words_are_joined_to_labels_by_id(table):
    for i, label in enumerate(table.labels):
        assert pitch(table.modalities["audio"][i]) == pytest.approx(label / 3, abs=0.01)
        text = table.modalities["text"][i]
        assert text == "[BREATHING]" or ("dog", "sits", "by", "door")[label] in text.split()
        assert text.count(":") in (0, 2) and "\r" not in text
    assert sample(table, "audio", "Ses01F_impro01_M000").rate == 16_000


def test_a_broken_label_line_is_named(made, tmp_path):
    session = shutil.copytree(made[0] / "IEMOCAP_full_release/Session5", tmp_path / "Session5")
    (session / "dialog/EmoEvaluation/Ses05F_impro01.txt").write_text("% header\n[1.0 - ")
    prepare = load_function("data_prep/iemocap.py", "prepare")
    with pytest.raises(UserError, match=r"Ses05F_impro01\.txt, line 2"):
        prepare(tmp_path, tmp_path / "out")
    shutil.rmtree(session / "dialog/avi")
    with pytest.raises(UserError, match="release with videos"):
        prepare(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("name", ["iemocap", "kinetics50", "biovid", "stressid", "bah"])
def test_without_data_each_loader_says_where_to_get_it(name, tmp_path):
    for root in (None, tmp_path, tmp_path / "absent"):
        with pytest.raises(UserError, match=r"--config\.data\.root.* https://.*mmda miniature"):
            load_function(f"data_prep/{name}.py", "locate")(root)
