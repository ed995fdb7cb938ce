"""Scoring every domain of a grid. PyTorch encodes each domain; we encode each condition once."""

from collections.abc import Iterator

from ml_collections import ConfigDict

from benchmarks.harness import Case, Context, Job, side, twin
from benchmarks.inputs import TUNED
from benchmarks.trials import bundled, lacking, new_trial, samples, table_of
from mmda_jax import Table, default_config, modality, shift
from mmda_jax.assessment import predict
from mmda_jax.evaluation.metrics import METRICS
from mmda_jax.models.pretrained import PRETRAINED_ENCODERS
from mmda_jax.trial import INFERENCE_BATCHES, Trial

DOMAINS, TRAINING_SAMPLES = 18, 10
SHIFTS = {
    "wav2vec2": {"loud": shift("audio_noise"), "soft": shift("audio_noise", snr_db=20.0)},
    "vit": {"heavy": shift("pixel_noise"), "light": shift("pixel_noise", deviation=0.1)},
    "bert": {"masked": shift("word_mask")},
}


def cases(context: Context) -> Iterator[Case]:
    for data in ("watch", "dsads"):
        yield Case(
            "Scoring every domain",
            f"`{data}`",
            side(sensor_scores, data),
            twin("yardstick:grid_scores", data) if context.yardstick else None,
            skip=lacking(context, data),
        )
    count = context.size(INFERENCE_BATCHES, 1)
    sources = {name: PRETRAINED_ENCODERS[name]().weights for name in SHIFTS}
    yield Case(
        f"Scoring {DOMAINS} domains of speech, images and text",
        f"{count} samples",
        {
            "from raw samples": side(pretrained_scores, count, False),
            "trunks cached": side(pretrained_scores, count, True),
        },
        twin("hub:every_domain", sources, count, DOMAINS),
        rounds=1,
        compiles=False,
        large=True,
    )


def pretrained_grid(
    training: int, tested: int, batch: int, cached: bool
) -> tuple[ConfigDict, Table]:
    config = default_config("grid")
    config.data.update(test_subjects=("new",), cache_trunks=cached)
    config.train.batch_size = batch
    config.modalities = {
        name: modality(name, shifts, tuned=TUNED, head="mean") for name, shifts in SHIFTS.items()
    }
    return config, table_of({name: samples(name, training + tested) for name in SHIFTS}, tested)


def scores(trial: Trial) -> Job:
    classifier, holdout = trial.untrained().classifier, trial.split.tasks[0][1]
    metric = METRICS[trial.settings.options.metric]
    return lambda: [metric(domain.confusion) for domain in predict(trial, classifier, holdout)]


def sensor_scores(context: Context, data: str) -> Job:
    return scores(new_trial(context, bundled(context, f"seal_{data}", {})))


def pretrained_scores(context: Context, count: int, cached: bool) -> Job:
    return scores(new_trial(context, *pretrained_grid(TRAINING_SAMPLES, count, 1, cached)))
