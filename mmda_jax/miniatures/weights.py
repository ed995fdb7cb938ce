"""Tiny models with random weights, in the layouts of the published files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import save_file

WIDTH, HIDDEN, HEADS = 16, 24, 2
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "dog", "sits", "by", "a", "door"]
_TRANSFORMER = {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_attention_heads": HEADS}

Shapes = dict[str, tuple[int, ...]]


class SpeechSize(NamedTuple):
    """The sizes of wav2vec2 or WavLM. The defaults are tiny."""

    width: int = WIDTH
    hidden: int = HIDDEN
    heads: int = HEADS
    channels: int = 8
    kernels: tuple[int, ...] = (40, 19)
    strides: tuple[int, ...] = (20, 16)
    position_kernel: int = 32
    position_groups: int = 2


TINY_SPEECH = SpeechSize()
BASE_SPEECH = SpeechSize(768, 3072, 12, 512, (10, 3, 3, 3, 3, 2, 2), (5, 2, 2, 2, 2, 2, 2), 128, 16)


def write_wav2vec2(folder: Path, *, layers: int = 3, seed: int = 0) -> Path:
    """Writes a wav2vec2 of width 16 that makes 50 frames a second, and returns `folder`."""
    return _write(
        folder, seed, *_speech("wav2vec2", layers, TINY_SPEECH), preprocessor={"do_normalize": True}
    )


def write_wavlm(
    folder: Path, *, layers: int = 3, size: SpeechSize = TINY_SPEECH, seed: int = 0
) -> Path:
    config, shapes = _speech("wavlm", layers, size)
    shapes["encoder.layers.0.attention.rel_attn_embed.weight"] = (320, size.heads)
    for i in range(layers):
        shapes |= _layer(
            f"encoder.layers.{i}.attention.gru_rel_pos_linear", 8, size.width // size.heads
        )
        shapes[f"encoder.layers.{i}.attention.gru_rel_pos_const"] = (1, size.heads, 1, 1)
    return _write(folder, seed, config, shapes, preprocessor={"do_normalize": False})


def write_bert(folder: Path, *, layers: int = 3, seed: int = 0) -> Path:
    config = {"model_type": "bert", "num_hidden_layers": layers, **_TRANSFORMER}
    config |= {"vocab_size": len(WORDS), "max_position_embeddings": 20}
    shapes = _layer("embeddings.LayerNorm", WIDTH)
    for name, rows in {"word": len(WORDS), "position": 20, "token_type": 2}.items():
        shapes[f"embeddings.{name}_embeddings.weight"] = (rows, WIDTH)
    shapes |= _blocks(
        [f"encoder.layer.{i}" for i in range(layers)],
        [f"attention.{n}" for n in ("self.query", "self.key", "self.value", "output.dense")],
        ["intermediate.dense", "output.dense"],
        ["attention.output.LayerNorm", "output.LayerNorm"],
    )
    _write(folder, seed, config, shapes)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    return folder


def write_vit(folder: Path, *, layers: int = 3, seed: int = 0) -> Path:
    config = {"model_type": "vit", "num_hidden_layers": layers, **_TRANSFORMER}
    config |= {"image_size": 16, "patch_size": 8}
    shapes: Shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 5, WIDTH),
        **_layer("embeddings.patch_embeddings.projection", WIDTH, 3, 8, 8),
        **_layer("layernorm", WIDTH),
    }
    shapes |= _blocks(
        [f"encoder.layer.{i}" for i in range(layers)],
        [f"attention.attention.{n}" for n in ("query", "key", "value")]
        + ["attention.output.dense"],
        ["intermediate.dense", "output.dense"],
        ["layernorm_before", "layernorm_after"],
    )
    return _write(folder, seed, config, shapes, preprocessor={"size": 16})


def write_resnet(folder: Path, *, seed: int = 0) -> Path:
    """Writes a ResNet of two residual units."""
    config: dict[str, Any] = {"model_type": "resnet", "layer_type": "basic", "embedding_size": 4}
    config |= {"depths": [1, 1], "hidden_sizes": [4, WIDTH]}
    convs = {
        "embedder.embedder": (4, 3, 7, 7),
        "encoder.stages.0.layers.0.layer.0": (4, 4, 3, 3),
        "encoder.stages.0.layers.0.layer.1": (4, 4, 3, 3),
        "encoder.stages.1.layers.0.shortcut": (WIDTH, 4, 1, 1),
        "encoder.stages.1.layers.0.layer.0": (WIDTH, 4, 3, 3),
        "encoder.stages.1.layers.0.layer.1": (WIDTH, WIDTH, 3, 3),
    }
    shapes: Shapes = {}
    for name, shape in convs.items():
        shapes[f"{name}.convolution.weight"] = shape
        shapes |= _batch_norm(f"{name}.normalization", shape[0])
    return _write(folder, seed, config, shapes, preprocessor={"size": 16})


def write_apvit(path: Path, *, channels: int = 4, width: int = WIDTH, seed: int = 0) -> Path:
    """Writes all of APViT's layers. The published file has 64 channels and width 768."""
    shapes: Shapes = {
        "extractor.input_layer.0.weight": (channels, 3, 3, 3),
        **_batch_norm("extractor.input_layer.1", channels),
        "extractor.input_layer.2.weight": (channels,),
        **_layer("vit.projs.0", width, 4 * channels, 1, 1),
        "vit.patch_pos_embed": (1, 196, width),
        "vit.cls_token": (1, 1, width),
        "vit.cls_pos_embed": (1, 1, width),
        **_layer("vit.norm", width),
    }
    inputs = channels
    for stage, depth in enumerate([3, 4, 14]):
        for unit in range(depth):
            name, outputs = f"extractor.body.{stage}.{unit}", channels * 2**stage
            shapes |= _batch_norm(f"{name}.res_layer.0", inputs)
            shapes[f"{name}.res_layer.1.weight"] = (outputs, inputs, 3, 3)
            shapes[f"{name}.res_layer.2.weight"] = (outputs,)
            shapes[f"{name}.res_layer.3.weight"] = (outputs, outputs, 3, 3)
            shapes |= _batch_norm(f"{name}.res_layer.4", outputs)
            if inputs != outputs:
                shapes[f"{name}.shortcut_layer.0.weight"] = (outputs, inputs, 1, 1)
                shapes |= _batch_norm(f"{name}.shortcut_layer.1", outputs)
            inputs = outputs
    for i in range(8):
        shapes |= _timm_block(f"vit.blocks.{i}", width, 3 * width)
        del shapes[f"vit.blocks.{i}.attn.qkv.bias"]
    return _save(path, seed, shapes)


def write_cav_mae(path: Path, *, width: int = 12, seed: int = 0) -> Path:
    """Writes both of CAV-MAE's encoders. The published files have width 768."""
    shapes: Shapes = {}
    for m, channels, tokens in (("a", 1, 512), ("v", 3, 196)):
        shapes |= _layer(f"patch_embed_{m}.proj", width, channels, 16, 16)
        shapes |= {f"pos_embed_{m}": (1, tokens, width), f"modality_{m}": (1, 1, width)}
        for i in range(11):
            shapes |= _timm_block(f"blocks_{m}.{i}", width, 4 * width)
        shapes |= _timm_block("blocks_u.0", width, 4 * width, f"_{m}") | _layer(f"norm_{m}", width)
    return _save(path, seed, shapes)


def write_cnn14(path: Path, *, channels: int = 2, seed: int = 0) -> Path:
    """Writes CNN14 for 32 kHz. The published file starts with 64 channels."""
    shapes, inputs = {"logmel_extractor.melW": (513, 64), **_batch_norm("bn0", 64)}, 1
    for i in range(6):
        name, outputs = f"conv_block{i + 1}", channels * 2**i
        for j in (1, 2):
            shapes[f"{name}.conv{j}.weight"] = (outputs, inputs, 3, 3)
            shapes |= _batch_norm(f"{name}.bn{j}", outputs)
            inputs = outputs
    return _save(path, seed, shapes | _layer("fc1", inputs, inputs))


def _speech(model_type: str, layers: int, size: SpeechSize) -> tuple[dict[str, Any], Shapes]:
    width, hidden, heads, channels, kernels, strides, reach, groups = size
    config = {"model_type": model_type, "num_hidden_layers": layers, "num_attention_heads": heads}
    config |= {"hidden_size": width, "intermediate_size": hidden}
    config |= {
        "conv_dim": [channels] * len(kernels),
        "conv_kernel": kernels,
        "conv_stride": strides,
    }
    config |= {"num_conv_pos_embeddings": reach, "num_conv_pos_embedding_groups": groups}
    shapes: Shapes = {
        f"feature_extractor.conv_layers.{i}.conv.weight": (channels, channels if i else 1, kernel)
        for i, kernel in enumerate(kernels)
    }
    shapes |= {
        "encoder.pos_conv_embed.conv.weight_g": (1, 1, reach),
        "encoder.pos_conv_embed.conv.weight_v": (width, width // groups, reach),
        "encoder.pos_conv_embed.conv.bias": (width,),
        **_layer("feature_extractor.conv_layers.0.layer_norm", channels),
        **_layer("feature_projection.layer_norm", channels),
        **_layer("feature_projection.projection", width, channels),
        **_layer("encoder.layer_norm", width),
    }
    shapes |= _blocks(
        [f"encoder.layers.{i}" for i in range(layers)],
        [f"attention.{n}_proj" for n in ("q", "k", "v", "out")],
        ["feed_forward.intermediate_dense", "feed_forward.output_dense"],
        ["layer_norm", "final_layer_norm"],
        width,
        hidden,
    )
    return config, shapes


def _layer(name: str, *shape: int) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _blocks(
    prefixes: Sequence[str],
    attention: Sequence[str],
    mlp: Sequence[str],
    norms: Sequence[str],
    width: int = WIDTH,
    hidden: int = HIDDEN,
) -> Shapes:
    layers: Shapes = dict.fromkeys(attention, (width, width)) | dict.fromkeys(norms, (width,))
    layers |= {mlp[0]: (hidden, width), mlp[1]: (width, hidden)}
    shapes: Shapes = {}
    for prefix in prefixes:
        for name, shape in layers.items():
            shapes |= _layer(f"{prefix}.{name}", *shape)
    return shapes


def _timm_block(name: str, width: int, hidden: int, norm_suffix: str = "") -> Shapes:
    return {
        **_layer(f"{name}.norm1{norm_suffix}", width),
        **_layer(f"{name}.norm2{norm_suffix}", width),
        **_layer(f"{name}.attn.qkv", 3 * width, width),
        **_layer(f"{name}.attn.proj", width, width),
        **_layer(f"{name}.mlp.fc1", hidden, width),
        **_layer(f"{name}.mlp.fc2", width, hidden),
    }


def _batch_norm(name: str, width: int) -> Shapes:
    return {
        f"{name}.{leaf}": (width,) for leaf in ("weight", "bias", "running_mean", "running_var")
    }


def _write(
    folder: Path,
    seed: int,
    config: dict[str, Any],
    shapes: Shapes,
    preprocessor: dict[str, Any] | None = None,
) -> Path:
    _save(folder / "model.safetensors", seed, shapes)
    (folder / "config.json").write_text(json.dumps(config))
    if preprocessor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return folder


def _save(path: Path, seed: int, shapes: Shapes) -> Path:
    rng = np.random.default_rng(seed)
    tensors = {}
    for name, shape in shapes.items():
        noise = rng.normal(size=shape)
        if len(shape) > 1:
            value = noise / np.sqrt(np.prod(shape[1:]))
        else:
            value = 0.1 * noise + name.endswith(("weight", "running_var"))
        # Full-strength branches would bury the picture under 21 residual units.
        tensors[name] = (value / 10 if ".res_layer.3." in name else value).astype(np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path)
    return path
