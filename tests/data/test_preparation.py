import io
import tarfile

import numpy as np
import pytest

from mmda_jax.files import load_function


def prepare(name, root=None):
    return load_function(f"data_prep/{name}.py", "prepare")(root, None)


def test_the_built_in_watch_data_is_whole():
    table = prepare("watch")
    assert (len(set(table.recordings)), len(set(table.subjects)), len(table.classes)) == (
        140,
        10,
        7,
    )
    assert {x.shape[1:] for x in table.modalities.values()} == {(100, 3)}
    # An accelerometer that is mostly still measures one g.
    assert np.median(np.linalg.norm(table.modalities["acc"], axis=2)) == pytest.approx(1, abs=0.1)


def test_stress_windows_cover_the_same_seconds_at_every_rate(tmp_path):
    rates = {"ACC": 32, "BVP": 64, "EDA": 4, "HR": 1, "TEMP": 4}
    with tarfile.open(tmp_path / "e4.tar.xz", "w:xz") as archive:
        for sensor, rate in rates.items():
            delay = 10 if sensor == "HR" else 0
            seconds = np.arange(delay * rate, 100 * rate) / rate  # Each value is its own time.
            lines = [f"2013-02-20 17:55:{delay:02}", rate, *seconds]
            copies = 3 if sensor == "ACC" else 1
            text = "\n".join(",".join([str(line)] * copies) for line in lines).encode()
            member = tarfile.TarInfo(f"p_b/{sensor}.csv")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    spans = "subject,recording,start_s,end_s,label\np,p_b,5,50,rest\np,p_b,55,120,Stress\n"
    (tmp_path / "segments.csv").write_text(spans)
    table = prepare("wearable_stress", tmp_path)
    # The heart rate is missing before 10 s, and everything after 100 s.
    assert (table.starts.tolist(), table.labels.tolist()) == ([25, 55, 75], [0, 1, 1])
    assert len(set(table.recordings)) == 2
    for name in ("acc", "bvp", "hr", "temp"):
        assert table.modalities[name].shape[1] == 20 * rates[name.upper()]
        assert table.modalities[name][:, 0, 0].tolist() == [25, 55, 75]
