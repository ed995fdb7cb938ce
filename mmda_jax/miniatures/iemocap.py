"""A miniature IEMOCAP. The speaker's half shows the emotion; the listener's shows none."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from mmda_jax.miniatures import synthesis
from mmda_jax.storage import generator

FPS, RATE, TURN_SECONDS = Fraction(30000, 1001), 16_000, 0.4
CLOCK = 10  # Blue rises by this much a second.
_CLASS = {"neu": 0, "hap": 1, "exc": 1, "sad": 2, "ang": 3}
_EMOTIONS = ("neu", "hap", "sad", "ang", "neu", "exc", "sad", "ang")
_UNUSED = ("fru", "xxx", "sur", "fea", "oth", "dis")
_WORDS = ("dog", "sits", "by", "door")


def write(root: Path, scale: int) -> None:
    names = [f"Ses0{s}{who}_impro{i + 1:02}" for s in "125" for who in "FM" for i in range(scale)]
    for name in [*names, "Ses02M_script01_1b"]:
        _write_dialog(root / f"Session{name[4]}", name)
    session, name = root / "Session1", names[0]
    for path in (
        f"dialog/EmoEvaluation/{name}.txt",
        f"dialog/transcriptions/{name}.txt",
        f"dialog/avi/DivX/{name}.avi",
        f"sentences/wav/{name}/{name}_F000.wav",
    ):
        synthesis.write_twin(session / path)
    decoy = session / f"dialog/EmoEvaluation/Categorical/{name}_e1_cat.txt"
    synthesis.write_lines(decoy, [f"[0.0 - 1.0]\t{name}_F900\tang\t[1, 1, 1]"])
    (session / f"sentences/wav/{name}/{name}_M001.wav").unlink()


def _write_dialog(session: Path, name: str) -> None:
    rng = generator(name)
    turns = [(who, emotion) for who in "FM" for emotion in _EMOTIONS]
    turns = [("F", emotion) for emotion in _UNUSED] + [turns[i] for i in rng.permutation(16)]
    labels, transcript = [], ["F: Mmhmm.", f"{name}_FXX0 [000.0000-000.1000]: [LAUGHTER]"]
    for i, (who, emotion) in enumerate(turns):
        utterance = f"{name}_{who}{[w for w, _ in turns[:i]].count(who):03}"
        start, end, label = i * TURN_SECONDS, (i + 1) * TURN_SECONDS, _CLASS.get(emotion, 0)
        end += 0.3 * (i == len(turns) - 1)  # The last one ends after the video.
        word = _WORDS[label]
        text = {6: "[BREATHING]", 7: f"a {word}: the {word} [GARBAGE]: {word}"}.get(i)
        text = text or " ".join(rng.permutation([word, word, word, "the", "a"]))
        transcript.append(f"{utterance} [{start:08.4f}-{end:08.4f}]: {text}")
        labels.append(
            f"[{start:.4f} - {end:.4f}]\t{utterance}\t{emotion}\t[2.5000, 2.5000, 2.5000]\n"
            "C-E1:\tNeutral;\t()\nA-E3:\tval 4; act 3; dom  3;\t(eager, warm)\n"
        )
        sound = synthesis.tone(label / 3, end - start, RATE, rng)
        synthesis.write_sound(session / f"sentences/wav/{name}/{utterance}.wav", sound, RATE)
    lines = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n", *reversed(labels)]
    synthesis.write_lines(session / f"dialog/EmoEvaluation/{name}.txt", lines)
    line_end = "\r\n" if "script" in name else "\n"
    synthesis.write_lines(session / f"dialog/transcriptions/{name}.txt", transcript, line_end)

    # The actor whose letter is in the dialog's name sits on the left. One turns away throughout.
    seats = "FM" if name[5] == "F" else "MF"
    views = [synthesis.portrait(64, 96, rng, face=(who, name[7]) != ("F", "s")) for who in seats]

    def frame(index: int) -> np.ndarray:
        # A frame shows until the next, so it belongs to the turn of its middle.
        time = float((index + 0.5) / FPS)
        speaker, emotion = turns[min(int(time / TURN_SECONDS), len(turns) - 1)]
        speaking = _CLASS.get(emotion, 0) / 3
        halves = [
            synthesis.tinted(view, speaking if who == speaker else 0.5, CLOCK * time)
            for who, view in zip(seats, views, strict=True)
        ]
        return np.pad(np.hstack(halves), ((32, 32), (0, 0), (0, 0)))

    frames = map(frame, range(int(len(turns) * TURN_SECONDS * FPS)))
    synthesis.write_video(session / f"dialog/avi/DivX/{name}.avi", frames, FPS)
