"""Reads back what the miniatures plant."""

import numpy as np


def level(frames):
    """Inverts `synthesis.tinted` for an image, or for each frame."""
    red, green, _ = np.moveaxis(frames.mean((-3, -2)), -1, 0)
    return (red / (red + green) - 0.2) / 0.6


def clock(frames):
    return frames[..., 2].mean((-2, -1))


def pitch(audio):
    """Inverts `synthesis.tone`."""
    hertz = np.abs(np.fft.rfft(audio.waveform)).argmax() * audio.rate / len(audio.waveform)
    return np.log(hertz / 250) / np.log(16)


def sample(table, modality, name):
    return table.modalities[modality][table.ids.tolist().index(name)]


def note(table, words):
    [found] = [note for note in table.notes if words in note]
    return found
