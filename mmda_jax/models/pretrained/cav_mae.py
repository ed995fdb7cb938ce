"""CAV-MAE (Gong et al., 2023), one modality at a time.

Each encoder has its own copy of the last block, which the authors' two modalities share.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax.core import Input, Sample
from mmda_jax.models.pretrained.audio import Resampler
from mmda_jax.models.pretrained.files import converted_file
from mmda_jax.models.pretrained.images import IMAGENET, Frames, ImageSpec, resize_with
from mmda_jax.models.pretrained.loading import Part, WeightFile
from mmda_jax.models.pretrained.network import Network, Preprocessor
from mmda_jax.models.pretrained.spec import PretrainedSpec
from mmda_jax.models.pretrained.stage import Stage, Steps, Training
from mmda_jax.models.pretrained.transformer import Block, BlockConfig, FinalNorm, timm_block_names

_ORIGIN = "https://github.com/YuanGongND/cav-mae"
_PATCH = 16
_RATE, _WINDOW, _HOP, _FRAMES, _BANDS = 16000, 400, 160, 1024, 128


@dataclass(frozen=True)
class CavMaeAudio(PretrainedSpec):
    """CAV-MAE's audio encoder, on the first 10.24 s of a clip. The head runs over its tokens."""

    def source(self) -> Path:
        return converted_file(self.weights, _ORIGIN)

    def network(self) -> Network:
        return _network(self, "a", FilterBank(), AudioStem, FinalNorm, batch_steps=_FRAMES)


@dataclass(frozen=True)
class CavMaeVisual(ImageSpec):
    """CAV-MAE's visual encoder. A frame's feature is the mean of its tokens."""

    frames: int = 1

    def source(self) -> Path:
        return converted_file(self.weights, _ORIGIN)

    def network(self) -> Network:
        from transformers import CLIPImageProcessorPil

        # Its defaults are the authors' recipe: short side to 224, bicubic, then a centre crop.
        frames = Frames(partial(resize_with, CLIPImageProcessorPil()), self.frames)
        network = _network(self, "v", frames, VisualStem, TokenMean, batch_steps=2)
        return network._replace(per_frame=True)


def _network(
    spec: PretrainedSpec,
    modality: str,
    preprocess: Preprocessor,
    stem: Callable[..., Stage],
    end: Callable[..., Stage],
    batch_steps: int,
) -> Network:
    other = "v" if modality == "a" else "a"
    ignored = (
        rf"decoder_|mask_token|mlp_head\.|norm\.|blocks_u\.0\.norm[12](_{other})?\."
        rf"|(modality|pos_embed|patch_embed|blocks|norm)_{other}\b"
        rf"|blocks_{modality}\.\d+\.norm[12]_[av]\."
    )
    file = WeightFile(spec.source(), "module.", ignored)
    width = file.shape(f"modality_{modality}")[-1]
    block = BlockConfig(width, 12, 4 * width, eps=1e-5, pre_norm=True, dtype=spec.compute_dtype)
    tables = [timm_block_names(f"blocks_{modality}.{i}") for i in range(11)]
    tables.append(timm_block_names("blocks_u.0", norm_suffix=f"_{modality}"))
    stem_names = {
        "patches": f"patch_embed_{modality}.proj",
        "positions": f"pos_embed_{modality}",
        "modality": f"modality_{modality}",
    }
    return Network(
        preprocess=preprocess,
        stem=Part(partial(stem, width, block.dtype), stem_names),
        layers=[Part(partial(Block, block), names) for names in tables],
        end=[Part(partial(end, block), {"norm": f"norm_{modality}"})],
        file=file,
        batch_steps=batch_steps,
    )


class FilterBank:
    """Kaldi's log mel filter bank, padded or cut to [1024, 128] and then normalised."""

    def __init__(self) -> None:
        from transformers.audio_utils import mel_filter_bank

        self._resample = Resampler(_RATE, min_samples=_WINDOW)
        with warnings.catch_warnings():
            # As in Kaldi, the fourth filter is too narrow to catch a frequency bin.
            warnings.filterwarnings("ignore", "At least one mel filter")
            self._filters = mel_filter_bank(
                257, _BANDS, 20, 8000, _RATE, mel_scale="kaldi", triangularize_in_mel_space=True
            )

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((_FRAMES, _BANDS), np.float32)

    def steps(self, sample: Sample) -> int:
        return _FRAMES

    def __call__(self, sample: Sample) -> np.ndarray:
        from transformers.audio_utils import spectrogram

        waveform = self._resample(sample)
        bank = spectrogram(
            (waveform - waveform.mean())[: _WINDOW + (_FRAMES - 1) * _HOP],
            np.hanning(_WINDOW),
            _WINDOW,
            _HOP,
            fft_length=512,
            power=2.0,
            center=False,
            preemphasis=0.97,
            mel_filters=self._filters,
            mel_floor=2.0**-23,
            log_mel="log",
            remove_dc_offset=True,
        ).T
        return (np.pad(bank, ((0, _FRAMES - len(bank)), (0, 0))) + 5.081) / 4.4849


class _PatchStem(Stage):
    def __init__(
        self, channels: int, tokens: int, width: int, dtype: str, *, rngs: nnx.Rngs
    ) -> None:
        self.patches = nnx.Conv(
            channels, width, (_PATCH, _PATCH), _PATCH, padding="VALID", dtype=dtype, rngs=rngs
        )
        self.positions = nnx.Param(jnp.zeros((1, tokens, width)))
        self.modality = nnx.Param(jnp.zeros((1, 1, width)))

    def embed(self, images: jax.Array) -> Input:
        tokens = self.patches(images).reshape(len(images), -1, self.patches.out_features)
        return Input(tokens + self.positions[...] + self.modality[...])


class AudioStem(_PatchStem):
    def __init__(self, width: int, dtype: str, *, rngs: nnx.Rngs) -> None:
        super().__init__(1, _FRAMES * _BANDS // _PATCH**2, width, dtype, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        return self.embed(x.values.swapaxes(1, 2)[..., None])

    def steps(self, steps: Steps) -> int:
        return self.positions.shape[1]


class VisualStem(_PatchStem):
    def __init__(self, width: int, dtype: str, *, rngs: nnx.Rngs) -> None:
        super().__init__(3, (224 // _PATCH) ** 2, width, dtype, rngs=rngs)

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        return self.embed(IMAGENET.standardise(x.values))


class TokenMean(FinalNorm):
    def __call__(self, x: Input, training: Training | None = None) -> Input:
        return Input(self.norm(x.values).mean(1))
