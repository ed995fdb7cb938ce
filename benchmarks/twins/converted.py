"""CAV-MAE, APViT and CNN14, which transformers lacks, as functions of their checkpoints."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import soxr
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor
from transformers import CLIPImageProcessorPil
from transformers.audio_utils import mel_filter_bank

from benchmarks.harness import Context, Job
from benchmarks.inputs import RATE, pretrained_samples
from benchmarks.twins import compiled, use_device

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Checkpoint:
    """Layers by their names in the file, and each network from preprocessed inputs."""

    def __init__(self, path: str) -> None:
        self.w = load_file(path, str(torch.get_default_device()))

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.w[f"{name}.weight"], self.w.get(f"{name}.bias"))

    def conv(self, name: str, x: Tensor, stride: int = 1, padding: int = 1) -> Tensor:
        return F.conv2d(x, self.w[f"{name}.weight"], self.w.get(f"{name}.bias"), stride, padding)

    def batch_norm(self, name: str, x: Tensor) -> Tensor:
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(self.w[f"{name}.{part}"] for part in parts))

    def norm(self, name: str, x: Tensor, eps: float) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.w[f"{name}.weight"], self.w[f"{name}.bias"], eps)

    def block(
        self, name: str, x: Tensor, heads: int, eps: float, suffix: str = "", drops: bool = False
    ) -> Tensor:
        qkv = self.linear(f"{name}.attn.qkv", self.norm(f"{name}.norm1{suffix}", x, eps))
        q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x + self.linear(f"{name}.attn.proj", mixed)
        if drops:
            scores = torch.einsum("rhc,rhtc->rt", q[:, :, 0], k[:, :, 1:])
            x = torch.cat([x[:, :1], _best(x[:, 1:], scores, 9 * scores.shape[1] // 10)], 1)
        hidden = self.linear(f"{name}.mlp.fc1", self.norm(f"{name}.norm2{suffix}", x, eps))
        return x + self.linear(f"{name}.mlp.fc2", F.gelu(hidden))

    def _cav_mae(self, m: str, x: Tensor) -> Tensor:
        x = self.conv(f"patch_embed_{m}.proj", x, 16, 0).flatten(2).mT
        x = x + self.w[f"pos_embed_{m}"] + self.w[f"modality_{m}"]
        for i in range(11):
            x = self.block(f"blocks_{m}.{i}", x, 12, 1e-5)
        return self.norm(f"norm_{m}", self.block("blocks_u.0", x, 12, 1e-5, f"_{m}"), 1e-5)

    def cav_mae_audio(self, x: Tensor) -> Tensor:
        return self._cav_mae("a", x.mT[:, None])

    def cav_mae_visual(self, x: Tensor) -> Tensor:
        return self._cav_mae("v", x).mean(1, keepdim=True)

    def _face_unit(self, name: str, x: Tensor, stride: int) -> Tensor:
        y = self.conv(f"{name}.res_layer.1", self.batch_norm(f"{name}.res_layer.0", x))
        y = F.prelu(y, self.w[f"{name}.res_layer.2.weight"])
        y = self.batch_norm(f"{name}.res_layer.4", self.conv(f"{name}.res_layer.3", y, stride))
        if x.shape[1] == y.shape[1]:
            return y + x[:, :, ::stride, ::stride]
        shortcut = self.conv(f"{name}.shortcut_layer.0", x, stride, 0)
        return y + self.batch_norm(f"{name}.shortcut_layer.1", shortcut)

    def apvit(self, x: Tensor) -> Tensor:
        x = self.batch_norm("extractor.input_layer.1", self.conv("extractor.input_layer.0", x))
        x = F.prelu(x, self.w["extractor.input_layer.2.weight"])
        for stage, depth in enumerate((3, 4, 14)):
            for unit in range(depth):
                x = self._face_unit(f"extractor.body.{stage}.{unit}", x, 1 if unit else 2)
        x = self.conv("vit.projs.0", x, padding=0).flatten(2).mT
        x = _best(x + self.w["vit.patch_pos_embed"], x.abs().sum(2), 160)
        first = self.w["vit.cls_token"] + self.w["vit.cls_pos_embed"]
        x = torch.cat([first.expand(len(x), 1, -1), x], 1)
        for i in range(8):
            x = self.block(f"vit.blocks.{i}", x, 8, 1e-6, drops=i >= 4)
        return self.norm("vit.norm", x[:, :1], 1e-6)

    def cnn14(self, x: Tensor) -> Tensor:
        x = self.batch_norm("bn0", x).mT[:, None]
        for i in range(1, 7):
            for j in (1, 2):
                x = self.conv(f"conv_block{i}.conv{j}", x)
                x = self.batch_norm(f"conv_block{i}.bn{j}", x).relu_()
            x = F.avg_pool2d(x, 2) if i < 6 else x.mean(3)
        return self.linear("fc1", x.amax(2) + x.mean(2)).relu()[:, None]


def _best(tokens: Tensor, scores: Tensor, count: int) -> Tensor:
    return tokens.take_along_dim(scores.topk(count).indices[..., None], 1)


@cache
def _filters(*arguments: int, **options: Any) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # One of Kaldi's filters is empty.
        return torch.as_tensor(mel_filter_bank(*arguments, **options)).float()


def _filter_banks(waveforms: list[np.ndarray]) -> Tensor:
    frames = torch.as_tensor(np.stack(waveforms)).unfold(1, 400, 160)
    frames = frames - frames.mean(2, keepdim=True)
    frames = frames - 0.97 * F.pad(frames, (1, 0), "replicate")[..., :-1]
    power = torch.fft.rfft(frames * torch.hann_window(400, periodic=False), 512).abs().square()
    mel = _filters(257, 128, 20, 8000, RATE, mel_scale="kaldi", triangularize_in_mel_space=True)
    banks = (power @ mel).clamp_min(2.0**-23).log()
    return (F.pad(banks, (0, 0, 0, 1024 - banks.shape[1])) + 5.081) / 4.4849


def _log_mel(waveforms: list[np.ndarray]) -> Tensor:
    x = torch.as_tensor(np.stack([soxr.resample(one, RATE, 32_000) for one in waveforms]))
    power = torch.stft(x, 1024, 320, window=torch.hann_window(1024), return_complex=True).abs() ** 2
    mel = _filters(513, 64, 50, 14_000, 32_000, norm="slaney", mel_scale="slaney")
    return 10 * (mel.T @ power).clamp_min(1e-10).log10()


def _pixels(images: list[np.ndarray]) -> Tensor:
    x = torch.as_tensor(np.stack(images)) / 255
    return ((x - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).movedim(3, 1)


def _cropped_pixels(images: list[np.ndarray]) -> Tensor:
    processor = CLIPImageProcessorPil(image_mean=MEAN, image_std=DEVIATION)
    return torch.as_tensor(np.stack(processor(images)["pixel_values"]))


PREPROCESS: dict[str, Callable[[list[np.ndarray]], Tensor]] = {
    "cav_mae_audio": _filter_banks,
    "cav_mae_visual": _cropped_pixels,
    "apvit": _pixels,
    "cnn14": _log_mel,
}


def forward(context: Context, name: str, source: str, count: int) -> Job:
    use_device(context)
    network = compiled(context, getattr(Checkpoint(source), name))
    raw = pretrained_samples(name, count)
    return torch.inference_mode()(lambda: list(network(PREPROCESS[name](raw)).cpu()))
