"""Tiny models with random weights in Hugging Face's layout, written without PyTorch."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

WIDTH, HIDDEN, HEADS = 16, 24, 2
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "dog", "sits", "by", "a", "door"]
_TRANSFORMER = {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_attention_heads": HEADS}


def write_wav2vec2(folder, *, layers=3, seed=0):
    """Writes a wav2vec2 of width 16 that makes 50 frames a second, and returns `folder`."""
    return _write(folder, seed, *_speech("wav2vec2", layers), preprocessor={"do_normalize": True})


def write_wavlm(folder, *, layers=3, seed=0):
    config, shapes = _speech("wavlm", layers)
    shapes["encoder.layers.0.attention.rel_attn_embed.weight"] = (320, HEADS)
    for i in range(layers):
        shapes |= _layer(f"encoder.layers.{i}.attention.gru_rel_pos_linear", 8, WIDTH // HEADS)
        shapes[f"encoder.layers.{i}.attention.gru_rel_pos_const"] = (1, HEADS, 1, 1)
    return _write(folder, seed, config, shapes, preprocessor={"do_normalize": False})


def write_bert(folder, *, layers=3, seed=0):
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


def write_vit(folder, *, layers=3, seed=0):
    config = {"model_type": "vit", "num_hidden_layers": layers, **_TRANSFORMER}
    config |= {"image_size": 16, "patch_size": 8}
    shapes = {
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


def write_resnet(folder, *, seed=0):
    """Writes a ResNet of two residual units."""
    config = {"model_type": "resnet", "layer_type": "basic", "embedding_size": 4}
    config |= {"depths": [1, 1], "hidden_sizes": [4, WIDTH]}
    convs = {
        "embedder.embedder": (4, 3, 7, 7),
        "encoder.stages.0.layers.0.layer.0": (4, 4, 3, 3),
        "encoder.stages.0.layers.0.layer.1": (4, 4, 3, 3),
        "encoder.stages.1.layers.0.shortcut": (WIDTH, 4, 1, 1),
        "encoder.stages.1.layers.0.layer.0": (WIDTH, 4, 3, 3),
        "encoder.stages.1.layers.0.layer.1": (WIDTH, WIDTH, 3, 3),
    }
    shapes = {}
    for name, shape in convs.items():
        shapes[f"{name}.convolution.weight"] = shape
        for leaf in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{name}.normalization.{leaf}"] = shape[:1]
    return _write(folder, seed, config, shapes, preprocessor={"size": 16})


def edit_tensors(folder, edit):
    """Replaces the folder's tensors, a dict by name, with `edit(tensors)`."""
    path = folder / "model.safetensors"
    save_file(edit({name: x.copy() for name, x in load_file(path).items()}), path)


def _speech(model_type, layers):
    config = {"model_type": model_type, "num_hidden_layers": layers, **_TRANSFORMER}
    config |= {"conv_dim": [8, 8], "conv_kernel": [40, 19], "conv_stride": [20, 16]}
    config |= {"num_conv_pos_embeddings": 32, "num_conv_pos_embedding_groups": 2}
    shapes = {
        "feature_extractor.conv_layers.0.conv.weight": (8, 1, 40),
        "feature_extractor.conv_layers.1.conv.weight": (8, 8, 19),
        "encoder.pos_conv_embed.conv.weight_g": (1, 1, 32),
        "encoder.pos_conv_embed.conv.weight_v": (WIDTH, WIDTH // 2, 32),
        "encoder.pos_conv_embed.conv.bias": (WIDTH,),
        **_layer("feature_extractor.conv_layers.0.layer_norm", 8),
        **_layer("feature_projection.layer_norm", 8),
        **_layer("feature_projection.projection", WIDTH, 8),
        **_layer("encoder.layer_norm", WIDTH),
    }
    shapes |= _blocks(
        [f"encoder.layers.{i}" for i in range(layers)],
        [f"attention.{n}_proj" for n in ("q", "k", "v", "out")],
        ["feed_forward.intermediate_dense", "feed_forward.output_dense"],
        ["layer_norm", "final_layer_norm"],
    )
    return config, shapes


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _blocks(prefixes, attention, mlp, norms):
    layers = dict.fromkeys(attention, (WIDTH, WIDTH)) | dict.fromkeys(norms, (WIDTH,))
    layers |= {mlp[0]: (HIDDEN, WIDTH), mlp[1]: (WIDTH, HIDDEN)}
    shapes = {}
    for prefix in prefixes:
        for name, shape in layers.items():
            shapes |= _layer(f"{prefix}.{name}", *shape)
    return shapes


def _write(folder, seed, config, shapes, preprocessor=None):
    rng = np.random.default_rng(seed)
    tensors = {}
    for name, shape in shapes.items():
        noise = rng.normal(size=shape)
        if len(shape) > 1:
            value = noise / np.sqrt(np.prod(shape[1:]))
        else:
            value = 0.1 * noise + name.endswith(("weight", "running_var"))
        tensors[name] = value.astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    if preprocessor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return folder
