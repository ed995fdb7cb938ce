import numpy as np
import pytest

from mmda_jax import UserError
from mmda_jax.data.media import read_audio
from mmda_jax.data.raw import read_signal
from mmda_jax.data.readers import read_arrays
from mmda_jax.data.spreadsheet import read_rows

CLEAN = "subject,label,note\n007,NA,café\nb,rest,\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").encode(),
        b"My study, 2026\n\n Subject , LABEL\n007, NA\n,\n\nb,rest\n",
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    rows = [row for _, row in read_rows(tmp_path / "a.csv", "subject", "label")]
    assert rows == [{"subject": "007", "label": "NA"}, {"subject": "b", "label": "rest"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who,label\na,b\n", "lacks the column subject"),
        ("subject,label\na,b\nc\n", "row 3: label is empty"),
        ("subject,label\n1,5,rest\n", "row 2: it has more cells"),
    ],
)
def test_an_unclear_spreadsheet_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path / "a.csv", "subject", "label")


@pytest.mark.parametrize(("name", "message"), [("pickled", "allow_pickle"), ("absent", "absent")])
def test_arrays_are_never_unpickled_and_must_be_there(tmp_path, name, message):
    np.savez(tmp_path / "a.npz", pickled=np.array([{}]))
    with pytest.raises(UserError, match=message):
        read_arrays(tmp_path / "a.npz", name)


def test_a_file_that_is_not_audio_is_named(tmp_path):
    (tmp_path / "a.wav").write_text("not audio")
    with pytest.raises(UserError, match=r"Cannot decode .*a\.wav"):
        read_audio(tmp_path / "a.wav")


def test_a_signal_keeps_its_gaps_in_place(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfECG, EDA\r\n1,0.5\r\n,\r\n\r\n3,\r\n4,2\r\n")
    signal = read_signal(tmp_path / "a.txt", "EDA")
    np.testing.assert_array_equal(signal, [[0.5], [np.nan], [np.nan], [2]])


@pytest.mark.parametrize("text", ["", "ECG\n1\n", "EDA\nhigh\n"])
def test_a_signal_that_cannot_be_read_is_named(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(UserError, match=r"a\.txt"):
        read_signal(tmp_path / "a.txt", "EDA")
