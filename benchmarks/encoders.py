"""The pretrained encoders beside eager PyTorch transformers: `python -m benchmarks.encoders`.

Both sides get the same weights, samples, precision, head and optimiser. All samples of a batch
have one length, so length buckets play no part. A ratio above 1 means that ours is faster.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import torch
import transformers
from flax import nnx

from benchmarks.timing import alternate
from mmda_jax.core import Audio, Input, Sample
from mmda_jax.data.trunk_cache import TrunkCache
from mmda_jax.models.pretrained import Bert, ResNet, Vit, Wav2Vec2, WavLm
from mmda_jax.models.pretrained.spec import PretrainedSpec

RATE, TUNED, LEARNING_RATE = 16000, 3, 1e-5
DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"
# Regularisers that our tuned layers do not apply are switched off in PyTorch too.
SPEECH = {"attention_dropout": 0.0, "activation_dropout": 0.0}
TEXT = {"attention_probs_dropout_prob": 0.0, "add_pooling_layer": False}

Job = Callable[[], object]


class Case(NamedTuple):
    """An encoder, a batch, and PyTorch's model with the function that prepares its inputs."""

    spec: PretrainedSpec
    samples: Sequence[Sample]
    model: Any
    prepare: Callable[[], Any]

    def torch_features(self, inputs: Any) -> Any:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.spec.dtype == "bfloat16"):
            return self.model(**inputs.to(DEVICE)).last_hidden_state.float()


def build_case(name: str, args: argparse.Namespace, scratch: Path) -> Case:
    rng = np.random.default_rng(0)
    settings = {"tuned": TUNED, "head": "mean", "dtype": args.dtype}
    spec: PretrainedSpec
    samples: list[Any]
    raw: list[Any]
    if name == "bert":
        spec, options = Bert(**settings), TEXT
        samples = raw = [" ".join(["word"] * (args.tokens - 2))] * args.texts
        processor = transformers.AutoTokenizer.from_pretrained(spec.source())
        arguments = {}
    elif name in ("wav2vec2", "wavlm"):
        spec = Wav2Vec2(**settings) if name == "wav2vec2" else WavLm(str(scratch), **settings)
        if name == "wavlm":  # Speed does not depend on the weights' values.
            transformers.WavLMModel(transformers.WavLMConfig()).save_pretrained(scratch)
            transformers.Wav2Vec2FeatureExtractor().save_pretrained(scratch)
        raw = list(rng.uniform(-1, 1, (args.clips, round(args.seconds * RATE))).astype("f"))
        samples = [Audio(waveform, RATE) for waveform in raw]
        processor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(spec.source())
        options, arguments = SPEECH, {"sampling_rate": RATE}
    else:
        spec = Vit(**settings) if name == "vit" else ResNet(**settings)
        samples = raw = list(rng.integers(0, 256, (args.images, 224, 224, 3), np.uint8))
        kind = "ViTImageProcessorPil" if name == "vit" else "ConvNextImageProcessorPil"
        processor = getattr(transformers, kind).from_pretrained(spec.source())
        options, arguments = {}, {}
    model = transformers.AutoModel.from_pretrained(spec.source(), **options).to(DEVICE)
    return Case(spec, samples, model, lambda: processor(raw, return_tensors="pt", **arguments))


def forward_jobs(case: Case) -> tuple[Job, Job]:
    """Preprocessing and all layers, from raw samples to features on the host."""
    trunk = replace(case.spec, tuned=0, head="lstm").trunk()

    @torch.inference_mode()
    def theirs() -> object:
        return case.torch_features(case.prepare()).cpu()

    return lambda: trunk(case.samples), theirs


def torch_step(case: Case) -> Job:
    """One Adam step on prepared inputs. The frozen layers run without gradients or dropout."""
    encoder, width = case.model.encoder, case.spec.width
    case.model.requires_grad_(False)
    tuned = (encoder.layer if isinstance(case.spec, Bert) else encoder.layers)[-TUNED:]
    tuned.requires_grad_(True).train()
    dense = torch.nn.Linear(case.model.config.hidden_size, width)
    head = torch.nn.Sequential(dense, torch.nn.LayerNorm(width)).to(DEVICE)
    optimizer = torch.optim.Adam([*tuned.parameters(), *head.parameters()], LEARNING_RATE)
    inputs = case.prepare()
    labels = torch.arange(len(case.samples), device=DEVICE) % width

    def job() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(head(case.torch_features(inputs).mean(1)), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return job


def cached_step(case: Case, cache: TrunkCache) -> Job:
    """The same step on trunk outputs that are read from `cache` each time."""
    rows = np.arange(len(case.samples))
    tail = case.spec.tail(cache.read(rows)[0].shape, nnx.Rngs(0))
    graph, parameters = nnx.split(tail)
    optimizer = optax.adam(LEARNING_RATE)

    def loss(parameters: nnx.State, values: jax.Array, key: jax.Array) -> jax.Array:
        logits = nnx.merge(graph, parameters)(Input(values), nnx.Rngs(key))
        return optax.softmax_cross_entropy_with_integer_labels(logits, rows % tail.width).mean()

    @jax.jit(donate_argnums=0)
    def step(state: Any, values: np.ndarray) -> Any:
        parameters, moments, key = state
        key, dropout_key = jax.random.split(key)
        updates, moments = optimizer.update(
            jax.grad(loss)(parameters, values, dropout_key), moments
        )
        return optax.apply_updates(parameters, updates), moments, key

    state = parameters, optimizer.init(parameters), jax.random.key(0)

    def job() -> None:
        nonlocal state
        state = jax.block_until_ready(step(state, np.stack(cache.read(rows))))

    return job


def report_training(name: str, case: Case, rounds: int, scratch: Path) -> None:
    trunk, count = case.spec.trunk(), len(case.samples)
    fresh_roots = (scratch / str(i) for i in itertools.count())

    def fill() -> TrunkCache:
        cache = TrunkCache(next(fresh_roots), trunk, [f"{i:08}" for i in range(count)])
        cache.fill(name, case.samples.__getitem__)
        return cache

    cache = fill()
    ours, theirs, filling = alternate(rounds, cached_step(case, cache), torch_step(case), fill)
    print_ratio(f"{name} training step, cached", ours, theirs)
    print(
        f"{name} filling the cache: {1e3 * filling / count:.0f} ms and "
        f"{cache.paths[0].stat().st_size / 1e3:.0f} kB per sample, "
        f"{filling / theirs:.2f} of a PyTorch epoch"
    )


def print_ratio(title: str, ours: float, theirs: float) -> None:
    print(f"{title}: {1e3 * ours:.0f} ms, PyTorch {1e3 * theirs:.0f} ms, ratio {theirs / ours:.2f}")


def main() -> None:
    names = ["wav2vec2", "bert", "wavlm", "vit", "resnet"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoders", nargs="+", choices=names, default=names)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--rounds", type=int, default=3, help="timed repeats of each job")
    parser.add_argument("--clips", type=int, default=4, help="clips in a batch")
    parser.add_argument("--seconds", type=float, default=3.0, help="length of a clip")
    parser.add_argument("--texts", type=int, default=32, help="texts in a batch")
    parser.add_argument("--tokens", type=int, default=32, help="length of a text")
    parser.add_argument("--images", type=int, default=4, help="images in a batch")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"jax {jax.__version__}, torch {torch.__version__}, on {DEVICE}: {vars(args)}")
    for name in args.encoders:
        with tempfile.TemporaryDirectory() as scratch:
            case = build_case(name, args, Path(scratch))
            print_ratio(f"{name} forward, uncached", *alternate(args.rounds, *forward_jobs(case)))
            if name in ("wav2vec2", "bert"):
                report_training(name, case, args.rounds, Path(scratch))


if __name__ == "__main__":
    main()
