"""The names by which a config asks for an encoder."""

from mmda_jax.models.pretrained import PRETRAINED_ENCODERS
from mmda_jax.models.scratch import CnnLstmSpec, ConvSpec, VectorSpec
from mmda_jax.models.scratch_media import SmallImageSpec, SpectrogramSpec

ENCODERS: dict[str, type] = {
    "conv": ConvSpec,
    "cnn_lstm": CnnLstmSpec,
    "vector": VectorSpec,
    "spectrogram": SpectrogramSpec,
    "image": SmallImageSpec,
    **PRETRAINED_ENCODERS,
}
