"""A miniature BioVid, part A. Blue counts a clip's frames."""

import itertools
from pathlib import Path

from mmda_jax.miniatures import synthesis
from mmda_jax.storage import generator

TARGET = "081014_w_27"
_SUBJECTS = ("010203_w_30", "020304_m_41", TARGET)
_CLASSES = ("BL1", "PA1", "PA2", "PA3", "PA4")
_FRAMES, _STEPS = 138, 2816


def write(root: Path, scale: int) -> None:
    lines = ["subject_id\tsubject_name\tclass_id\tclass_name\tsample_id\tsample_name"]
    for s, label, take in itertools.product(range(3), range(5), range(2 * scale)):
        subject, trial = _SUBJECTS[s], take + (20 * label - 19 if label else 81)
        name = f"{subject}-{_CLASSES[label]}-{trial:03}"
        lines.append(f"{s + 1}\t{subject}\t{label}\t{_CLASSES[label]}\t{len(lines)}\t{name}")
        rng = generator(name)
        gsr = synthesis.conductance(label / 4, _STEPS, rng)
        rows = [f"{i * 10**6 // 512}\t{x:.4f}\t-35.2\t1.7e-01\t0\t0" for i, x in enumerate(gsr)]
        header = "time\tgsr\tecg\temg_trapezius\temg_corrugator\temg_zygomaticus"
        signals = root / "biosignals_filtered" / subject / f"{name}_bio.csv"
        synthesis.write_lines(signals, [header, *rows])
        if (s, label, take) == (0, 0, 0):
            continue  # It is listed, but has no video.
        # One clip shows no face at all, and every clip loses it in its first used frame.
        face = synthesis.portrait(64, 96, rng, face=(s, label, take) != (0, 1, 0))
        blank = synthesis.portrait(64, 96, rng, face=False)
        frames = (
            synthesis.tinted(blank if i == 51 else face, label / 4, i) for i in range(_FRAMES)
        )
        synthesis.write_video(root / "video/video" / subject / f"{name}.mp4", frames, 25)
    synthesis.write_lines(root / "starting_point/samples.csv", lines)
    (root / "biosignals_filtered/.DS_Store").write_bytes(synthesis.MACOS_TWIN)
