import numpy as np
import pytest
from skimage.data import astronaut

from mmda_jax.data import faces, media

# Her nose is near row 120 and column 225, and her face is about 95 pixels wide.
PORTRAIT = astronaut()[:300, 100:450]
BLANK = np.full_like(PORTRAIT, 128)


@pytest.mark.parametrize("zoom", [0.5, 3])
def test_finds_the_face_at_any_size_and_ignores_frames_without_one(zoom):
    frames = [media.resize(x, int(300 * zoom), int(350 * zoom)) for x in (BLANK, PORTRAIT)]
    top, left, side = np.array(faces.find_face(frames)) / zoom
    assert [top + side / 2, left + side / 2] == pytest.approx([120, 125], abs=15)
    assert 95 < side < 150


def test_the_median_outvotes_a_stray_frame():
    moved = np.roll(PORTRAIT, 120, axis=1)
    assert faces.find_face([PORTRAIT, moved, PORTRAIT]) == faces.find_face([PORTRAIT])


def test_without_a_face_there_is_the_centre():
    assert faces.find_face([BLANK]) is None
    assert faces.centre(BLANK) == (0, 25, 300)
