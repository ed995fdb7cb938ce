"""Kinetics50: the middle frame and the sound of clips from fifty classes of Kinetics-400.

The clips are either READ's extracted frames and sound, or CVDF's videos in a folder k400.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soxr

from mmda_jax import Table, UserError
from mmda_jax.core import Audio, require
from mmda_jax.data import faces, media
from mmda_jax.data.raw import innermost, listed, read_lines
from mmda_jax.data.readers import require_root
from mmda_jax.data.spreadsheet import read_rows
from mmda_jax.data.store import Job, Row, prepare_store

_CLASSES = """
pumping_fist petting_cat diving_cliff snowboarding krumping cheerleading kicking_field_goal
assembling_computer baking_cookies trimming_or_shaving_beard hurling_(sport) taking_a_shower
eating_watermelon playing_kickball dribbling_basketball swinging_legs
catching_or_throwing_softball golf_driving extinguishing_fire tango_dancing wrestling
opening_bottle dying_hair faceplanting tickling braiding_hair sharpening_pencil hurdling pull_ups
push_up throwing_ball headbutting massaging_back playing_accordion planting_trees
playing_ice_hockey dancing_gangnam_style sled_dog_racing waxing_legs unboxing eating_doughnuts
passing_American_football_(in_game) beatboxing trimming_trees massaging_person's_head
scuba_diving eating_cake jumpstyle_dancing playing_flute playing_xylophone
"""
CLASSES = tuple(_CLASSES.split())
FOLDERS = {"train": "train", "test": "val"}  # Kinetics-400's validation clips are the test set.
PUBLISHED = {"train": 29_204, "test": 2_466}
SIZE, RATE, SECONDS = 224, 16_000, 10
ORIGIN = (
    "Get the frames, the sound and the two lists (in json_csv_files) through "
    "https://github.com/XLearning-SCU/2024-ICLR-READ, or set data.root to the k400 folder of "
    "https://github.com/cvdfoundation/kinetics-dataset. To try the config first, run "
    "`mmda miniature seal_kinetics50 FOLDER`."
)
CREDIT = (
    "Kinetics-400, collected and labelled by Kay and colleagues at DeepMind (2017). The fifty "
    "classes and the corruptions follow Yang et al. (ICLR 2024)."
)

# A clip's id, class, files, and a function from the files to its frame and sound.
Clip = tuple[str, str, tuple[Path, ...], Callable[..., tuple[np.ndarray, Audio]]]


def locate(root: Path | None) -> Path:
    """The folder that holds the clips, in either layout."""
    root = innermost(root, "Kinetics50", "k400")
    if root is not None and (root / "annotations").is_dir():
        names = ["train", "val", "annotations/train.csv", "annotations/val.csv"]
    else:
        names = [name for split in FOLDERS for name in _extracted_names(split)]
    return require_root(root, *names, origin=ORIGIN)[0].parent


def prepare(root: Path | None, out: Path) -> Table:
    root, jobs, recipe = locate(root), {}, []
    clips = _videos if (root / "annotations").is_dir() else _extracted
    for split in ("test", "train"):  # An id that both list only tests.
        for name, label, files, read in clips(root, split):
            if name not in jobs:
                row = Row(name, CLASSES.index(label), "youtube", name, 0.0, {}, split)
                jobs[name] = Job(name, files, partial(_decode, row, partial(read, *files)))
                recipe.append(row)
    ordered = [jobs[name] for name in sorted(jobs)]
    prepared = prepare_store(out, "kinetics50", ("audio", "video"), ordered, (SIZE, RATE, recipe))
    tests, sounds = prepared["splits"] == "test", prepared["audio.hashes"]
    copies = ~tests & np.isin(sounds, sounds[tests])
    prepared.leave_out(copies, "Left out of training, as a test clip has the same sound")
    counts = {
        f"{split} clips": (np.sum(prepared["splits"] == split), published)
        for split, published in PUBLISHED.items()
    }
    return prepared.table(CLASSES, CREDIT, counts)


def _decode(row: Row, read: Callable[[], tuple[np.ndarray, Audio]]) -> Iterator[Row]:
    frame, (waveform, rate) = read()
    sound = Audio(soxr.resample(waveform, rate, RATE) if rate != RATE else waveform, RATE)
    yield row._replace(samples={"audio": sound, "video": faces.centre(frame).crop(frame, SIZE)})


def _extracted_names(split: str) -> tuple[str, str, str]:
    suffix = f"{FOLDERS[split]}256_k=50"
    return f"image_mulframe_{suffix}", f"audio_{suffix}", f"ks50_{split}_refer.json"


def _extracted(root: Path, split: str) -> Iterator[Clip]:
    frames, sounds, listing = (root / name for name in _extracted_names(split))
    try:
        entries = json.loads("\n".join(read_lines(listing)))["data"]
        pairs = [(entry["video_id"], entry["labels"]) for entry in entries]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{listing} is not READ's list of clips ({error!r}). {ORIGIN}") from error
    for name, label in pairs:
        require(label in CLASSES, f"{listing}: the class {label!r} of {name} is not of the fifty.")
        # Some ids end in .mp4, so the extension is appended.
        yield name, label, (frames / "frame_5" / f"{name}.jpg", sounds / f"{name}.wav"), _read_pair


def _read_pair(frame: Path, sound: Path) -> tuple[np.ndarray, Audio]:
    return media.read_image(frame), media.read_audio(sound)


def _videos(root: Path, split: str) -> Iterator[Clip]:
    folder = root / FOLDERS[split]
    # A replacement comes later, and so wins.
    found = {
        path.name[:11]: path
        for place in (folder, root / "replacement")
        for path in listed(place, "**/*.mp4")
    }
    listing = root / "annotations" / f"{folder.name}.csv"
    for _, row in read_rows(listing, "label", "youtube_id"):
        name, label = row["youtube_id"], row["label"].replace(" ", "_")
        if label in CLASSES:
            yield name, label, (found.get(name, folder / f"{name}.mp4"),), _read_video


def _read_video(video: Path) -> tuple[np.ndarray, Audio]:
    seconds = min(media.video_duration(video), SECONDS)
    sound = media.read_sound_track(video, end=seconds, channel=0)
    if sound is None:
        raise UserError(f"{video} has no sound.")
    [frame] = media.frames_at(video, [seconds / 2])
    return frame, sound
