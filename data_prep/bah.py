"""BAH: each face frame with its own label, and the second of sound around it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import soxr

from mmda_jax import Table, UserError
from mmda_jax.core import Audio
from mmda_jax.data import media
from mmda_jax.data.prepared import Remark
from mmda_jax.data.raw import innermost, read_lines
from mmda_jax.data.readers import require_root
from mmda_jax.data.store import Job, Row, Window, prepare_store
from mmda_jax.storage import digest

CLASSES = ("none", "ambivalence")
# The training subjects of the release that the paper used, less the 82 that each starts with.
_SOURCES = """
553 554 567 570 572 575 576 577 581 582 584 587 588 589 590 596 599 601 603 612 619 620 621 627
633 635 638 641 642 644 645 647 650 652 654 656 658 660 661 662 663 664 665 669 674 676 677 678
680 684 685 690 691 695 699 701 704 705 706 709 717 718 723 724 725 727 728 730 732 737 741 743
745 749 750 751 752 754 756 758 759 763 765 766 768 772 779 783 784 785 787 789 790 792 794 795
797 799 800 804 805 806 807 809 810 812 813 814 815 817 819 820 821 832 836 845 846 849 854 856
866 868 869 873 875 879 880 882 884 887 890 895 897 899 900 904 908 910 912 913 918 919 920
"""
SOURCES = {f"82{number}" for number in _SOURCES.split()}
TARGETS = {"82711", "82585", "82683", "82708", "82632", "82687", "82592", "82598", "82681", "82714"}
LISTS = tuple(f"split-frames/{split}.txt" for split in ("train", "val", "test"))
SIZE = 100
RATE = 32_000  # CNN14's. A window of one second is our choice.
ORIGIN = (
    "Request BAH through https://github.com/sbelharbi/bah-dataset and unpack it; the folder is "
    "called data or BAH_DB. To try the config first, run `mmda miniature musaco_bah FOLDER`."
)
CREDIT = (
    "BAH, the Behavioural Ambivalence/Hesitancy data set, recorded and labelled by "
    "González-González, Belharbi and colleagues (2025)."
)
_FRAME_LINE = re.compile(r"(Videos/[^/]+/.+\.mp4)/frame-(\d+)\.jpg,([01])(,|\s*$)")


def locate(root: Path | None) -> list[Path]:
    """The folders of the videos and of the faces, then the lists of frames."""
    root = innermost(root, "BAH_DB", "data")
    return require_root(root, "Videos", "cropped-aligned-faces", *LISTS, origin=ORIGIN)


def prepare(root: Path | None, out: Path) -> Table:
    videos, faces, *lists = locate(root)
    jobs, recipe, remarks = [], [], []
    for video, frames in sorted(_read_labels(lists).items()):
        subject, name = video.parts[1], video.stem
        if subject in SOURCES | TARGETS:
            files, labels = (videos.parent / video, faces / video), np.array(sorted(frames.items()))
            jobs.append(Job(name, files, partial(_decode, *files, subject, labels)))
            recipe.append(digest(subject, labels))
        else:
            remarks.append(Remark("Left out, as the paper does not use the subject", name))
    prepared = prepare_store(out, "bah", ("video", "audio"), jobs, (SIZE, RATE, recipe))
    sources = np.isin(prepared["subjects"], list(SOURCES))
    counts = {
        "source subjects": (len(set(prepared["subjects"][sources])), len(SOURCES)),
        "source videos": (len(set(prepared["recordings"][sources])), 616),
    }
    return prepared.table(CLASSES, CREDIT, counts, remarks)


def _read_labels(lists: list[Path]) -> dict[PurePosixPath, dict[int, int]]:
    """By video, the label of each frame number."""
    labels: dict[str, dict[int, int]] = defaultdict(dict)
    for path in lists:
        for number, line in enumerate(read_lines(path), 1):
            if match := _FRAME_LINE.match(line):
                labels[match[1]][int(match[2])] = int(match[3])
            elif line.strip():
                raise UserError(
                    f"{path}, line {number}, is not `Videos/....mp4/frame-N.jpg,LABEL`."
                )
    return {PurePosixPath(video): frames for video, frames in labels.items()}


def _decode(video: Path, faces: Path, subject: str, labels: np.ndarray) -> Iterator[Row | Remark]:
    track = media.read_sound_track(video)
    if track is None:
        raise UserError(f"{video} has no sound.")
    times = media.frame_times(video)
    waveform = soxr.resample(track.waveform, track.rate, RATE)
    # With half a second of silence in front, a frame's window starts at its own time.
    after = max(round(times[-1] * RATE) - len(waveform), 0) + RATE // 2
    sound = Audio(np.pad(waveform, (RATE // 2, after)), RATE)
    for frame, label in labels.tolist():
        name = f"{video.stem}/{frame}"
        if frame >= len(times):
            yield Remark("Left out, as the video ends before the frame", name)
            continue
        try:
            face = media.resize(media.read_image(faces / f"frame-{frame}.jpg"), SIZE, SIZE)
        except UserError as error:
            yield Remark("Left out, as the face is missing or unusable", name, str(error))
            continue
        first = round(times[frame] * RATE)
        window = Window(sound, first, first + RATE)
        yield Row(name, label, subject, video.stem, times[frame], {"video": face, "audio": window})
