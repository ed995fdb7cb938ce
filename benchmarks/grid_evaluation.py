"""Evaluates an 18-domain grid of speech, images and text: `python -m benchmarks.grid_evaluation`.

PyTorch transformers encodes every domain, from prepared inputs. We encode each condition once,
with the last three layers tuned. Both use the same weights, batch and precision.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.encoders import TUNED, build_case, print_ratio
from benchmarks.timing import alternate
from mmda_jax import Table, default_config, modality, shift
from mmda_jax.assessment import predict
from mmda_jax.core import Audio
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.trial import INFERENCE_BATCHES, Trial

DOMAINS, TRAINING_SAMPLES = 18, 10
SHIFTS = {
    "wav2vec2": {"loud": shift("audio_noise"), "soft": shift("audio_noise", snr_db=20.0)},
    "vit": {"heavy": shift("pixel_noise"), "light": shift("pixel_noise", deviation=0.1)},
    "bert": {"masked": shift("word_mask")},
}


def build_trial(args: argparse.Namespace, cached: bool, cache: Path) -> Trial:
    rng, count = np.random.default_rng(0), TRAINING_SAMPLES + args.samples
    waveforms = rng.uniform(-1, 1, (count, round(args.seconds * 16_000))).astype("f")
    samples = {
        "wav2vec2": [Audio(waveform, 16_000) for waveform in waveforms],
        "vit": list(rng.integers(0, 256, (count, 224, 224, 3), np.uint8)),
        "bert": [" ".join(rng.choice(["one", "two"], args.tokens - 2)) for _ in range(count)],
    }
    table = Table.from_arrays(samples, np.arange(count) % 2, np.arange(count) >= TRAINING_SAMPLES)
    config = default_config("grid")
    config.data.update(test_subjects=("True",), cache_trunks=cached)
    config.train.batch_size = args.samples // INFERENCE_BATCHES
    config.modalities = {
        name: modality(name, shifts, tuned=TUNED, head="mean", dtype=args.dtype)
        for name, shifts in SHIFTS.items()
    }
    return Trial(resolve(config.to_dict()), table, 0, cache, Devices.of())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--samples", type=int, default=4, help="test samples; a multiple of 4")
    parser.add_argument("--seconds", type=float, default=2.0, help="length of a clip")
    parser.add_argument("--tokens", type=int, default=16, help="length of a text")
    args = parser.parse_args()
    args.clips = args.texts = args.images = args.samples
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as folder:
        cases = [build_case(name, args, Path(folder)) for name in SHIFTS]
        prepared = [case.prepare() for case in cases]

        @torch.inference_mode()
        def every_domain() -> None:
            for _ in range(DOMAINS):
                for case, inputs in zip(cases, prepared, strict=True):
                    case.torch_features(inputs).mean(1).cpu()

        trials = [build_trial(args, cached, Path(folder)) for cached in (True, False)]
        classifier = trials[0].untrained().classifier
        ours = [partial(predict, t, classifier, t.split.tasks[0][1]) for t in trials]
        theirs, cached, uncached = alternate(args.rounds, every_domain, *ours)
    print_ratio("18 domains, trunks cached", cached, theirs)
    print_ratio("18 domains, from raw samples", uncached, theirs)


if __name__ == "__main__":
    main()
