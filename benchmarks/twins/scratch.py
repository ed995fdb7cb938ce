"""The encoders that train from scratch and the heads over time, with the weights of ours."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Context, Job
from benchmarks.inputs import batch_of
from benchmarks.twins import compiled, use_device, waiting

Forward = Callable[[Tensor], Tensor]


class Layers:
    """Builds PyTorch's layers from the weights that our side has written."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights

    def _loaded(self, layer: nn.Module, name: str, weight: Tensor) -> nn.Module:
        layer.load_state_dict({"weight": weight, "bias": self.weights[f"{name}.bias"]})
        return layer

    def linear(self, name: str) -> nn.Module:
        kernel = self.weights[f"{name}.kernel"]
        return self._loaded(nn.Linear(*kernel.shape), name, kernel.T)

    def conv1d(self, name: str, span: int = 5, stride: int = 1, padding: int = 2) -> nn.Module:
        kernel = self.weights[f"{name}.kernel"]
        weight = kernel.reshape(span, -1, kernel.shape[-1]).permute(2, 1, 0)
        layer = nn.Conv1d(weight.shape[1], len(weight), span, stride, padding)
        return nn.Sequential(self._loaded(layer, name, weight), nn.ReLU(inplace=True))

    def conv2d(self, name: str) -> nn.Module:
        kernel = self.weights[f"{name}.kernel"]
        weight = kernel.reshape(3, 3, -1, kernel.shape[-1]).permute(3, 2, 0, 1)
        layer = self._loaded(nn.Conv2d(weight.shape[1], len(weight), 3, 2), name, weight)
        return nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), layer, nn.ReLU(inplace=True))

    def norm(self, name: str) -> nn.Module:
        scale = self.weights[f"{name}.scale"]
        return self._loaded(nn.LayerNorm(len(scale)), name, scale)

    def embedding(self, name: str) -> nn.Module:
        return nn.Sequential(self.linear(f"{name}.dense"), self.norm(f"{name}.norm"))

    def lstm(self) -> nn.Module:
        kernel, bias = self.weights["lstm.input.kernel"], self.weights["lstm.input.bias"]
        recurrent = self.weights["lstm.recurrent"]
        layer = nn.LSTM(len(kernel), len(recurrent), batch_first=True)
        state = {"weight_ih_l0": kernel.T, "weight_hh_l0": recurrent.T}
        layer.load_state_dict(state | {"bias_ih_l0": bias, "bias_hh_l0": 0 * bias})
        return layer


def conv(layers: Layers) -> Forward:
    convs = nn.Sequential(*(layers.conv1d(f"convs.{i}.dense", stride=2) for i in range(3)))
    embed = layers.embedding("embedding")
    return lambda x: embed(convs(x).mean(2))


spectrogram = conv


def cnn_lstm(layers: Layers) -> Forward:
    first, second = layers.conv1d("first.dense", stride=2), layers.conv1d("second.dense")
    convs = nn.Sequential(first, nn.MaxPool1d(2), second, nn.MaxPool1d(2))
    recurrent, embed = layers.lstm(), layers.embedding("embedding")
    return lambda x: embed(recurrent(convs(x).mT)[0][:, -1])


def vector(layers: Layers) -> Forward:
    return nn.Sequential(layers.linear("hidden"), nn.ReLU(), layers.embedding("embedding"))


def image(layers: Layers) -> Forward:
    convs = nn.Sequential(*(layers.conv2d(f"convs.{i}") for i in range(3)))
    embed = layers.embedding("embedding")
    return lambda x: embed(convs(x[:, 0].movedim(3, 1) / 64 - 2).movedim(1, 3).flatten(1))


def lstm(layers: Layers) -> Forward:
    recurrent, norm = layers.lstm(), layers.norm("norm")
    return lambda x: norm(recurrent(x)[0].amax(1))


def textcnn(layers: Layers) -> Forward:
    convs = [layers.conv1d(f"convs.{i}", 3 + i, padding=0) for i in range(3)]
    embed = layers.embedding("embed")
    return lambda x: embed(torch.cat([layer(x).amax(2) for layer in convs], 1))


def mean(layers: Layers) -> Forward:
    embed = layers.embedding("embed")
    return lambda x: embed(x.mean(1))


def mean_std(layers: Layers) -> Forward:
    embed = layers.embedding("embed")

    def pooled(x: Tensor) -> Tensor:
        centre = x.mean(1)
        spread = (x - centre[:, None]).square().mean(1).sqrt()
        return embed(torch.cat([centre, spread], 1))

    return pooled


def forward(context: Context, name: str, shape: tuple[int, ...]) -> Job:
    use_device(context)
    weights = {k: torch.as_tensor(x) for k, x in np.load(context.folder / f"{name}.npz").items()}
    network = compiled(context, globals()[name](Layers(weights)))
    x = torch.as_tensor(batch_of(shape, name == "image"))
    if name in ("conv", "spectrogram", "cnn_lstm", "textcnn"):
        x = x.mT.contiguous()  # PyTorch's own layout has channels first.
    return waiting(context, torch.inference_mode()(lambda: network(x)))
