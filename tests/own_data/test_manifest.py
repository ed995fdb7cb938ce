"""Reading and checking manifests, through `mmda check` where a user would."""

import shutil

import numpy as np
import pytest

from mmda_jax import UserError, check, load_config
from mmda_jax.cli import main
from mmda_jax.core import Problems
from mmda_jax.data.manifest import read_manifest
from mmda_jax.inputs import gather
from tests.own_data.files import CLASSES, write_rows, write_samples


@pytest.fixture
def rows(tmp_path):
    return write_samples(tmp_path, ("motion", "audio"), per_class=2)


def config(tmp_path, rows, protocol="subjects", **data):
    overrides = {f"data.{key}": value for key, value in data.items()}
    overrides["data.manifest"] = str(write_rows(tmp_path / "m.csv", rows))
    overrides["by_kind.audio.encoder.kind"] = "spectrogram"
    return load_config(f"configs/manifest_{protocol}.py", overrides)


def split(*arguments, **data):
    return gather(config(*arguments, **data).to_dict(), arguments[0])[1:]


def table_of(path):
    problems = Problems()
    table = read_manifest(path, problems)
    problems.refuse()
    return table


def with_splits(rows, tested="d"):
    """The subject `tested` adapts without labels on its first half, and tests on the rest."""
    for i, row in enumerate(rows):
        row["split"] = "test" if row["subject"] == tested and i % 6 >= 3 else "train"
        row["label"] *= row["subject"] != tested or row["split"] == "test"
    return rows


CLEAN = (
    "id,label,subject,audio,start,text\n"
    '1,happy,007,b-0.wav,0.1,"Oui, voilà"\n'
    "2,NA,007,b-1.wav,0,née\n"
    "3,happy,8,b-2.wav,0.25,œuf\n"
    "4,happy,8,b-3.wav,0.125,5 €\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace("; v", ", v")


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        SEMICOLONS.replace(";0.", ";0,").replace("\n", "\r\n").encode("cp1252"),
        SEMICOLONS.replace(";", "\t").encode(),
        CLEAN.replace("id,label,subject", " ID , Label,SUBJECT").rstrip().encode(),
        ("Study, label and subject\n\n" + CLEAN.replace("\n", "\n,,,\n\n")).encode(),
        CLEAN.replace("3,happy", "3,Happy ").encode(),
        CLEAN.replace("\n", ",,\n").encode(),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, rows, content):
    (tmp_path / "m.csv").write_bytes(content)
    table = table_of(tmp_path / "m.csv")
    assert (table.classes, table.labels.tolist()) == (("happy", "NA"), [0, 1, 0, 0])
    assert table.subjects.tolist() == ["007", "007", "8", "8"]
    assert table.starts.tolist() == [0.1, 0, 0.25, 0.125]
    assert table.modalities["text"] == ["Oui, voilà", "née", "œuf", "5 €"]
    assert any("'Happy' was merged into 'happy'" in n for n in table.notes) == (b"Hap" in content)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "0,25"), "row 4: it has more cells than the header"),
        (CLEAN.replace("0.125", '"1,250"'), "row 5, column start: '1,250' is not a clear number"),
        (CLEAN.replace("née", '"née').replace("œuf", 'œuf"'), "open quote"),
        (CLEAN.replace("text", "label"), "label occurs twice"),
        (CLEAN.split("\n", 1)[1], "no header row"),
        (
            CLEAN.replace("b-2.wav", "https://example.invalid/a.wav"),
            "row 4, column audio: it is a URL",
        ),
        (CLEAN.replace("b-2.wav", "b-2.pkl"), "row 4, column audio: b-2.pkl is of no type"),
        (CLEAN.replace("b-", "elsewhere/b-"), "none of its files exists"),
    ],
)
def test_an_unclear_manifest_is_refused(tmp_path, rows, text, message):
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        table_of(tmp_path / "m.csv")


def test_absolute_paths_parents_and_links_are_read_as_given(tmp_path, rows):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/link.npy").symlink_to(tmp_path / "b-0.npy")
    paths = [tmp_path / "b-0.npy", "../b-0.npy", "..\\b-0.npy", "link.npy"]
    table = table_of(write_rows(tmp_path / "sub/m.csv", [{"label": "a", "x": p} for p in paths]))
    assert len(set(table.digests["x"])) == 1
    assert table.ids.tolist() == ["1", "2", "3", "4"]


def test_planted_faults_appear_in_one_check(tmp_path, rows, capsys):
    with_splits(rows)
    rows[1]["id"] = rows[0]["id"]
    rows[2]["audio"] = "gone.wav"
    np.save(tmp_path / rows[3]["motion"], np.full((20, 3), np.nan))
    np.save(tmp_path / rows[4]["motion"], np.zeros((20, 2)))
    rows[7]["split"] = "val"
    rows[22]["label"] = "hapy"
    shutil.copy(tmp_path / rows[8]["audio"], tmp_path / rows[23]["audio"])
    flags = [f"--config.data.manifest={write_rows(tmp_path / 'm.csv', rows)}"]
    flags += ["--config.by_kind.audio.encoder.kind=spectrogram", f"--workdir={tmp_path / 'work'}"]
    for command in (["check"], []):
        assert main([*command, "--config=configs/manifest_subjects.py", *flags]) == 2
        error = capsys.readouterr().err
        assert error.startswith("mmda: 7 problems")
        for fault in (
            "row 3, column id: '007-0' is also the id of row 2",
            "row 4, column audio: the file",
            "row 5, column motion: it holds NaN",
            "row 6, column motion: 007-4.npy does not fit this modality: it has 2 channels, not 3",
            "row 9, column split",
            "row 24, column label: no training row has 'hapy'",
            "row 10, which trains, and row 25, which tests, are copies",
        ):
            assert fault in error
    assert not (tmp_path / "work" / "checkpoints").exists()


def test_a_sound_manifest_is_counted_and_skipping_is_opt_in(tmp_path, rows):
    rows = [row | {"age": 30} for row in with_splits(rows)]
    rows[0]["audio"], rows[1]["motion"] = "gone.wav", ""
    text = check(config(tmp_path, rows, skip_bad_rows=True))
    for note in (
        "unreadable: 1,",
        "Ignored columns: age",
        "lack motion, which is masked in them: 1",
    ):
        assert note in text
    counts = [line.split() for line in text.splitlines()]
    for row in ("007 5 0 0", "d 0 3 3", "happy 5 0 1", "(unlabelled) 0 3 0"):
        assert row.split() in counts


def renamed(rows, old, new):
    return [{new if key == old else key: value for key, value in row.items()} for row in rows]


@pytest.mark.parametrize(
    ("protocol", "edit", "message"),
    [
        (
            "subjects",
            lambda r: renamed(r, "label", "lable"),
            "lacks the column label. Rename lable",
        ),
        ("subjects", lambda r: [x | {"split": "test"} for x in r], "none is left to train on"),
        ("subjects", lambda r: [x | {"split": "train"} for x in r], "marks no row as test"),
        ("grid", lambda r: [x | {"split": "train"} for x in r], "marks no row as test"),
        (
            "subjects",
            lambda r: [x | {"recording": x["subject"]} for x in with_splits(r)],
            r"recording: d trains \(row 20\) and tests \(row 23\)",
        ),
        (
            "subjects",
            lambda r: [x | {"recording": i % 22} for i, x in enumerate(with_splits(r))],
            r"recording: 0 trains \(row 2\) and tests \(row 24\)",
        ),
        (
            "subjects",
            lambda r: [
                {k: v for k, v in x.items() if k != "motion"}
                | {"audio": f"{x['subject']}-0.wav", "start": i % 6 / 20}
                for i, x in enumerate(with_splits(r))
            ],
            "recording: d-0.wav trains",
        ),
        (
            "grid",
            lambda r: [x | {"split": "train" if i % 6 else "test"} for i, x in enumerate(r)],
            "subject: b trains",
        ),
    ],
)
def test_empty_splits_and_leaks_are_refused(tmp_path, rows, protocol, edit, message):
    with pytest.raises(UserError, match=message):
        check(config(tmp_path, edit(rows), protocol))


def test_a_split_within_subjects_can_be_declared(tmp_path, rows):
    rows = [row | {"split": "train" if i % 6 else "test"} for i, row in enumerate(rows)]
    _, found = split(tmp_path, rows, "grid", within_subjects=True)
    assert found.parts["test"].tolist() == [0, 6, 12, 18]


def test_copies_within_a_target_are_never_parted(tmp_path, rows):
    for row in rows[19:22]:
        shutil.copy(tmp_path / rows[18]["audio"], tmp_path / row["audio"])
    _, found = split(tmp_path, rows, test_share=0.5)
    assert len({18, 19, 20, 21} & set(found.parts["test"].tolist())) in (0, 4)


def test_a_subject_without_labels_is_a_target_and_all_its_rows_are_predicted(tmp_path, rows):
    for row in rows[6:12]:
        row["label"] = ""
    table, found = split(tmp_path, rows)
    assert table.classes == CLASSES
    assert [task.name for task, _ in found.tasks] == ["b"]
    assert found.parts["target"].tolist() == found.parts["test"].tolist() == list(range(6, 12))


def test_named_conditions_make_the_grid_and_u_targets_never_train(tmp_path, rows):
    named = [("", ""), ("Clean", ""), ("", ""), ("wind", ""), ("", "loose"), ("Wind", "loose")]
    for row, (audio, motion) in zip(rows, named * 4, strict=True):
        row |= {"audio_condition": audio, "motion_condition": motion}
    _, found = split(tmp_path, rows, "grid")
    ((task, holdout),) = found.tasks
    targets = {d.name.lower(): sorted(found.samples[d.rows]) for d in task.targets}
    assert targets == {"audio:wind": [3, 9, 15], "motion:loose": [4, 10, 16]}
    tests = {d.conditions: found.samples[d.rows].tolist() for d in holdout.tests}
    assert tests == {(0, 0): [18, 19, 20], (1, 0): [21], (0, 1): [22], (1, 1): [23]}
