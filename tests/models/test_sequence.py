from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import expit

from mmda_jax.core import Input
from mmda_jax.models.sequence import Lstm, LstmHead, MeanHead, TextCnnHead

VALUES = np.random.default_rng(0).normal(size=(3, 9, 4)).astype(np.float32)
LENGTHS = np.array([9, 6, 2])
PADDED = np.where(np.arange(9)[:, None] < LENGTHS[:, None, None], VALUES, np.nan)

run = nnx.jit(lambda module, *args: module(*args))


def numpy_lstm(lstm, row):
    kernel, bias, recurrent = (
        np.asarray(p[...]) for p in (lstm.input.kernel, lstm.input.bias, lstm.recurrent)
    )
    hidden = cell = np.zeros(len(recurrent))
    outputs = []
    for x in row:
        i, f, g, o = np.split(x @ kernel + bias + hidden @ recurrent, 4)
        cell = expit(f) * cell + expit(i) * np.tanh(g)
        hidden = expit(o) * np.tanh(cell)
        outputs.append(hidden)
    return np.array(outputs)


def layer_norm(x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5)


def embed(head, x):
    dense = head.embed.dense
    return layer_norm(x @ np.asarray(dense.kernel[...]) + np.asarray(dense.bias[...]))


@pytest.mark.parametrize("hidden", [3, 5])  # Narrower than the input, and wider.
def test_lstm_follows_its_equations_and_holds_the_last_real_state(hidden):
    lstm = Lstm(4, hidden, rngs=nnx.Rngs(0))
    lstm.input.bias[...] = np.linspace(-1, 1, 4 * hidden, dtype=np.float32)
    outputs, last = run(lstm, PADDED, LENGTHS)
    for row, length in enumerate(LENGTHS):
        expected = numpy_lstm(lstm, VALUES[row, :length])
        np.testing.assert_allclose(outputs[row, :length], expected, atol=1e-6)
        np.testing.assert_allclose(last[row], expected[-1], atol=1e-6)


def test_lstm_head_takes_the_maximum_over_time():
    head = LstmHead(4, 5, rngs=nnx.Rngs(0))
    expected = layer_norm(numpy_lstm(head.lstm, VALUES[0]).max(0))
    np.testing.assert_allclose(run(head, Input(VALUES))[0], expected, atol=1e-4)


def test_textcnn_matches_explicit_windows():
    head = TextCnnHead(4, 5, rngs=nnx.Rngs(0))
    maxima = []
    for conv, span in zip(head.convs, (3, 4, 5), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(VALUES[0], span, axis=0)
        maxima.append(np.einsum("tdk,kdf->tf", windows, conv.kernel[...]).clip(0).max(0))
    expected = embed(head, np.concatenate(maxima))
    np.testing.assert_allclose(run(head, Input(VALUES))[0], expected, atol=1e-5)


def test_textcnn_drops_out_only_in_training():
    head = TextCnnHead(4, 5, rngs=nnx.Rngs(0))
    assert not np.allclose(run(head, Input(VALUES), nnx.Rngs(1)), run(head, Input(VALUES)))


def test_mean_head_reads_the_mean_and_standard_deviation():
    head = MeanHead(4, 5, std=True, rngs=nnx.Rngs(0))
    pooled = np.concatenate([VALUES[0].mean(0), VALUES[0].std(0)])
    expected = embed(head, pooled)
    np.testing.assert_allclose(run(head, Input(VALUES))[0], expected, atol=1e-5)


@pytest.mark.parametrize("kind", [LstmHead, TextCnnHead, partial(MeanHead, std=True)])
def test_padding_reaches_neither_output_nor_gradient(kind):
    head = kind(4, 5, rngs=nnx.Rngs(0))

    def loss(head):
        together = head(Input(PADDED, LENGTHS))
        return together[:, 0].sum(), together

    grads, together = nnx.jit(nnx.grad(loss, has_aux=True))(head)
    alone = run(head, Input(VALUES[2:, : LENGTHS[2]]))
    np.testing.assert_allclose(together[2], alone[0], atol=1e-5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(grads))
