"""The names by which a config asks for an encoder."""

from mmda_jax.models.pretrained import PRETRAINED_ENCODERS
from mmda_jax.models.scratch import CnnLstmSpec, ConvSpec, VectorSpec

ENCODERS: dict[str, type] = {
    "conv": ConvSpec,
    "cnn_lstm": CnnLstmSpec,
    "vector": VectorSpec,
    **PRETRAINED_ENCODERS,
}
