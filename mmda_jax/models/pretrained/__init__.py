"""Pretrained encoders: a frozen trunk whose outputs can be cached, and a trainable tail."""

from mmda_jax.models.pretrained.apvit import Apvit
from mmda_jax.models.pretrained.bert import Bert
from mmda_jax.models.pretrained.cav_mae import CavMaeAudio, CavMaeVisual
from mmda_jax.models.pretrained.cnn14 import Cnn14
from mmda_jax.models.pretrained.convert import convert_checkpoint
from mmda_jax.models.pretrained.resnet import ResNet
from mmda_jax.models.pretrained.vit import Vit
from mmda_jax.models.pretrained.wav2vec2 import Wav2Vec2
from mmda_jax.models.pretrained.wavlm import WavLm

PRETRAINED_ENCODERS: dict[str, type] = {
    "bert": Bert,
    "wav2vec2": Wav2Vec2,
    "wavlm": WavLm,
    "vit": Vit,
    "resnet": ResNet,
    "cav_mae_audio": CavMaeAudio,
    "cav_mae_visual": CavMaeVisual,
    "apvit": Apvit,
    "cnn14": Cnn14,
}

__all__ = [
    "PRETRAINED_ENCODERS",
    "Apvit",
    "Bert",
    "CavMaeAudio",
    "CavMaeVisual",
    "Cnn14",
    "ResNet",
    "Vit",
    "Wav2Vec2",
    "WavLm",
    "convert_checkpoint",
]
