"""BERT (Devlin et al., 2019)."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from mmda_jax.core import Input, Sample, UserError, require_at_least
from mmda_jax.models.pretrained.files import WEIGHTS, model_folder, read_config
from mmda_jax.models.pretrained.loading import Names, Part, WeightFile, under
from mmda_jax.models.pretrained.network import Network
from mmda_jax.models.pretrained.spec import PretrainedSpec
from mmda_jax.models.pretrained.stage import Stage, Training, dropout, layer_norm
from mmda_jax.models.pretrained.transformer import Block, BlockConfig

_STEM_NAMES = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "types": "token_type_embeddings",
    "norm": "LayerNorm",
}
_BLOCK_NAMES: Names = {
    "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "out": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "fc1": "intermediate.dense",
    "fc2": "output.dense",
    "norm2": "output.LayerNorm",
}
_IGNORED = r"(pooler|cls|classifier|qa_outputs)\.|embeddings\.position_ids"


@dataclass(frozen=True)
class Bert(PretrainedSpec):
    """BERT on text.

    Attributes:
        revision: The hub branch, tag or commit.
        max_tokens: Keep only the start of longer texts; 0 keeps as much as the model can read.
    """

    weights: str = "google-bert/bert-base-uncased"
    head: str = "textcnn"
    revision: str = "main"
    max_tokens: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_tokens:
            require_at_least(3, self, "max_tokens")  # [CLS], a word and [SEP]

    def source(self) -> Path:
        return model_folder(self.weights, self.revision, ("config.json",))

    def network(self) -> Network:
        from transformers import AutoTokenizer

        folder = self.source()
        config = read_config(folder, "bert", "gelu")
        # Without a vocabulary transformers builds a tokenizer that reads every word as unknown.
        if not any((folder / name).is_file() for name in ("tokenizer.json", "vocab.txt")):
            raise UserError(
                f"{self.weights!r} has neither tokenizer.json nor vocab.txt. Copy one from the "
                "model's hub page."
            )
        positions = config.max_position_embeddings
        limit = min(self.max_tokens or positions, positions)
        block = BlockConfig.of(
            config,
            pre_norm=False,
            dtype=self.compute_dtype,
            dropout=config.hidden_dropout_prob,
        )
        return Network(
            preprocess=Tokens(AutoTokenizer.from_pretrained(folder), limit),
            stem=Part(partial(Embeddings, config), under("embeddings", _STEM_NAMES)),
            layers=[
                Part(partial(Block, block), under(f"encoder.layer.{i}", _BLOCK_NAMES))
                for i in range(config.num_hidden_layers)
            ],
            end=[],
            file=WeightFile(folder / WEIGHTS, "bert.", _IGNORED),
            batch_steps=256,
        )


@dataclass(frozen=True)
class Tokens:
    """A text's token ids, at most `limit` of them."""

    tokenizer: Any
    limit: int

    @property
    def blank(self) -> np.ndarray:
        return np.zeros(1, np.int32)

    def steps(self, sample: Sample) -> int:
        return len(self(sample))

    def __call__(self, sample: Sample) -> np.ndarray:
        if not isinstance(sample, str):
            raise UserError(
                f"This encoder reads text, got {type(sample).__name__}. Choose one that suits "
                "the modality."
            )
        ids = self.tokenizer(sample, truncation=True, max_length=self.limit)["input_ids"]
        return np.array(ids, np.int32)


class Embeddings(Stage):
    def __init__(self, config: Any, *, rngs: nnx.Rngs) -> None:
        width = config.hidden_size
        self.words = nnx.Embed(config.vocab_size, width, rngs=rngs)
        self.positions = nnx.Embed(config.max_position_embeddings, width, rngs=rngs)
        self.types = nnx.Embed(config.type_vocab_size, width, rngs=rngs)
        self.norm = layer_norm(width, config.layer_norm_eps, rngs=rngs)
        self.dropout = config.hidden_dropout_prob

    def __call__(self, x: Input, training: Training | None = None) -> Input:
        ids = x.values.astype(jnp.int32)
        # Padding may reach past the last position.
        positions = jnp.minimum(jnp.arange(ids.shape[1]), self.positions.num_embeddings - 1)
        total = self.words(ids) + self.types.embedding[0] + self.positions(positions)
        return Input(dropout(self.norm(total), self.dropout, training), x.lengths)
