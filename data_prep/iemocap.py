"""IEMOCAP: each utterance's sound, its words, and its speaker's face, in four emotions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmda_jax import Table, UserError
from mmda_jax.core import Sample, require
from mmda_jax.data import faces, media
from mmda_jax.data.prepared import Remark
from mmda_jax.data.raw import innermost, listed, read_lines
from mmda_jax.data.readers import require_root
from mmda_jax.data.store import Job, Row, prepare_store

CLASSES = ("neutral", "happy", "sad", "angry")
LABELS = {"neu": 0, "hap": 1, "exc": 1, "sad": 2, "ang": 3}
PUBLISHED = (1708, 1636, 1084, 1103)
FRAMES, SIZE, SEARCHED_FRAMES = 8, 224, 12  # Our choices.
ORIGIN = (
    "Request IEMOCAP at https://sail.usc.edu/iemocap/ and unpack it; the folder is called "
    "IEMOCAP_full_release. To try the config first, run `mmda miniature seal_iemocap FOLDER`."
)
CREDIT = (
    "IEMOCAP, recorded and labelled by Busso and colleagues at USC's SAIL (Language Resources "
    "and Evaluation 42(4), 2008). Excited counts as happy."
)
_LABEL_LINE = re.compile(r"\[\s*(\d+\.?\d*)\s*-\s*(\d+\.?\d*)\s*\]\s+(\S+_[FM]\d+)\s+(\w+)")


class Utterance(NamedTuple):
    id: str
    start: float
    end: float
    label: int
    text: str

    @property
    def speaker(self) -> str:
        """The session and the letter of the last field, such as 2M for Ses02F_impro04_M000."""
        return f"{int(self.id[3:5])}{self.id.rpartition('_')[2][0]}"

    @property
    def side(self) -> int:
        """0 for the left half, which shows the actor whose letter is in the dialog's name."""
        return int(self.id[5] != self.speaker[-1])


def locate(root: Path | None) -> list[Path]:
    """The sessions' folders. Any subset of them will do."""
    root = innermost(root, "IEMOCAP_full_release")
    found = [path.name for path in listed(root, "Session[1-5]")] if root else []
    sessions = require_root(root, *(found or ["Session1"]), origin=ORIGIN)
    parts = ("dialog/EmoEvaluation", "dialog/transcriptions", "dialog/avi/DivX", "sentences/wav")
    for session in sessions:
        missing = [str(session / part) for part in parts if not (session / part).is_dir()]
        require(
            not missing, f"Missing: {', '.join(missing)}. Get the release with videos. {ORIGIN}"
        )
    return sessions


def prepare(root: Path | None, out: Path) -> Table:
    jobs, kept, remarks = [], [], list[Remark]()
    for session in locate(root):
        for labels in listed(session / "dialog/EmoEvaluation", "*.txt"):
            items = list(_utterances(labels, session / "dialog/transcriptions" / labels.name))
            remarks += [item for item in items if isinstance(item, Remark)]
            if utterances := [item for item in items if isinstance(item, Utterance)]:
                video = session / "dialog/avi/DivX" / f"{labels.stem}.avi"
                sounds = session / "sentences/wav" / labels.stem
                decode = partial(_decode, video, sounds, utterances)
                jobs.append(Job(labels.stem, (video, sounds), decode))
                kept += utterances
    recipe = (FRAMES, SIZE, SEARCHED_FRAMES, kept)
    prepared = prepare_store(out, "iemocap", ("audio", "video", "text"), jobs, recipe)
    found = np.bincount(prepared["labels"], minlength=len(CLASSES))
    counts = {"utterances": (found.sum(), sum(PUBLISHED))}
    counts |= dict(zip(CLASSES, zip(found, PUBLISHED, strict=True), strict=True))
    return prepared.table(CLASSES, CREDIT, counts, remarks)


def _utterances(labels: Path, transcript: Path) -> Iterator[Utterance | Remark]:
    lines = read_lines(transcript) if transcript.exists() else []
    texts = {line.split()[0]: line.partition("]:")[2].strip() for line in lines if "]:" in line}
    for number, line in enumerate(read_lines(labels), 1):
        if not line.startswith("["):
            continue
        if not (match := _LABEL_LINE.match(line)):
            raise UserError(f"{labels}, line {number}, is not `[START - END] NAME EMOTION`.")
        start, end, name, emotion = match.groups()
        if emotion not in LABELS:
            yield Remark("Left out, as the emotion is not one of the four", name, emotion)
        elif not texts.get(name):
            yield Remark("Left out, as there is no transcript", name, str(transcript))
        else:
            yield Utterance(name, float(start), float(end), LABELS[emotion], texts[name])


def _half(frame: np.ndarray, side: int) -> np.ndarray:
    """One actor's view, without the black bands that fill the top and bottom quarters."""
    height, width = len(frame), frame.shape[1] // 2
    return frame[height // 4 : height * 3 // 4, side * width : (side + 1) * width]


def _decode(video: Path, sounds: Path, utterances: list[Utterance]) -> Iterator[Row | Remark]:
    searched, boxes = list(faces.spread_frames(video, SEARCHED_FRAMES)), []
    for side, name in enumerate(("left", "right")):
        box = faces.find_face(_half(frame, side) for frame in searched)
        boxes.append(box or faces.centre(_half(searched[0], side)))
        if box is None:
            yield Remark(faces.NO_FACE, f"{video.stem} {name}")
    # Utterances overlap, so one pass over the video serves several at a time.
    shares = (np.arange(FRAMES) + 0.5) / FRAMES
    wanted = sorted(
        (u.start + (u.end - u.start) * share, u) for u in utterances for share in shares
    )
    crops = defaultdict(list)
    frames = media.frames_at(video, [time for time, _ in wanted])
    for frame, (_, u) in zip(frames, wanted, strict=True):
        crops[u].append(boxes[u.side].crop(_half(frame, u.side), SIZE))
        if len(crops[u]) == FRAMES:
            clip = np.stack(crops.pop(u))
            try:
                audio = media.read_audio(sounds / f"{u.id}.wav")
            except UserError as error:
                yield Remark("Left out, as the sound is missing or unusable", u.id, str(error))
                continue
            samples: dict[str, Sample] = {"audio": audio, "video": clip, "text": u.text}
            yield Row(u.id, u.label, u.speaker, video.stem, u.start, samples)
