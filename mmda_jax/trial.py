"""One seed of an experiment: its split and inputs, on which any method trains."""

import logging
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from flax import nnx

from mmda_jax import __version__
from mmda_jax.core import (
    Encoder,
    EncoderSpec,
    Holdout,
    Memo,
    Problems,
    Stage,
    Task,
    UserError,
    require,
)
from mmda_jax.data.features import build_features
from mmda_jax.data.split import Split
from mmda_jax.data.table import Table
from mmda_jax.evaluation.curves import extend_curves
from mmda_jax.inputs import split_table
from mmda_jax.methods.common.method import Method
from mmda_jax.methods.common.plans import Pool
from mmda_jax.models.classifier import Blueprint, Classifier, Model, new_model
from mmda_jax.models.pretrained.spec import PretrainedSpec
from mmda_jax.saved_model import SavedModel
from mmda_jax.settings import Settings
from mmda_jax.storage import digest, file_name, generator
from mmda_jax.training import hosts
from mmda_jax.training.checkpoints import History
from mmda_jax.training.devices import Devices
from mmda_jax.training.inference import Inference
from mmda_jax.training.trainer import StageRun, Trained, train

INFERENCE_BATCHES = 4  # Inference keeps no activations, so its batch can be this much larger.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    """A method's result on one task: its source stages, its target stages, and what predicts."""

    task: Task
    holdout: Holdout
    source: Sequence[Trained]
    target: Sequence[Trained]
    classifier: Classifier

    @property
    def memo(self) -> Memo:
        return {key: value for stage in self.target for key, value in stage.memo.items()}


class Trial:
    """Splits the table and prepares its inputs, filling the trunk cache if need be.

    With `pretrained`, a saved source model stands in for the source stages. `split` is the seed's
    own, if it is made and audited already.

    Attributes:
        curves: The folder for this seed's TensorBoard files; None writes none.
    """

    def __init__(
        self,
        settings: Settings,
        table: Table,
        seed: int,
        cache: Path,
        devices: Devices,
        pretrained: SavedModel | None = None,
        split: Split | None = None,
    ) -> None:
        self.settings, self.table, self.seed, self.cache = settings, table, seed, cache
        self.pretrained, recipe = pretrained, settings.recipe
        problems = Problems()
        self.split = split or split_table(settings, table, seed, problems)
        problems.refuse()
        statistics = pretrained.statistics if pretrained else None
        self.features = build_features(
            table, self.split, settings.modalities, settings.data, seed, cache, statistics
        )
        batch_size = INFERENCE_BATCHES * recipe.train.batch_size
        self.inference = Inference(self.features, devices, batch_size)
        self.labelled = Pool.of(self.split.sources.domains)
        self.curves: Path | None = None
        self._source_stages: dict[str, Trained] = {}

    @property
    def fingerprint(self) -> str:
        """A hash of all data, shifts and pretrained weights."""
        return digest(self.table.fingerprint(), self.features.trunks, self.features.corruptions)

    def untrained(self) -> Model:
        """The model from which every method starts."""
        if self.pretrained:
            return self.pretrained.model
        rngs = nnx.Rngs(int(generator(self.seed, "model").integers(2**31)))
        encoders: dict[str, Encoder] = {}
        for name, x in self.features.take(self.labelled.rows[:1]).items():
            try:
                encoders[name] = self.settings.modalities[name].encoder.tail(
                    x.values.shape[1:], rngs
                )
            except UserError as error:
                raise UserError(f"modalities.{name}.encoder: {error}") from error
        return new_model(encoders, self._blueprint(encoders), rngs)

    def model_of(self, classifier: Classifier) -> Model:
        """A model that holds nothing but `classifier`."""
        return Model(classifier, self._blueprint(classifier.modalities))

    def _blueprint(self, modalities: Iterable[str]) -> Blueprint:
        shapes = tuple(self.features.columns[name].shape for name in modalities)
        return Blueprint(self.settings.head, len(self.table.classes), shapes)

    def fit(self, method: Method, settings: Hashable, folder: Path) -> Iterator[Fitted]:
        """Trains the source stages once, then each task from them with checkpoints in `folder`."""
        recipe = self.settings.recipe
        require(
            not method.oracle or bool((self.table.labels[self.split.parts["target"]] >= 0).all()),
            "The oracle needs a label for every target sample.",
        )
        tasks = [
            (replace(task, targets=holdout.targets) if method.oracle else task, holdout)
            for task, holdout in self.split.tasks
        ]
        # Built first, so that a method's complaint comes before any training.
        target_stages = [method.target_stages(settings, recipe, task) for task, _ in tasks]
        start = self.untrained()
        shared = (
            () if self.pretrained else method.source_stages(settings, recipe, self.split.sources)
        )
        source = self._fit_source(shared, start)
        for (task, holdout), stages in zip(tasks, target_stages, strict=True):
            model, target = source[-1].model if source else start, []
            for stage in stages:
                place = folder / f"task-{file_name(task.name)}" / stage.name
                target.append(self._train(stage, model, place, task.name))
                model = target[-1].model
            yield Fitted(task, holdout, source, target, method.classifier(settings, model))

    def _fit_source(self, stages: Sequence[Stage], model: Model) -> list[Trained]:
        """Each stage is stored under a hash of all that went into it, and so is trained once."""
        key = digest(
            __version__,
            self.seed,
            self.table.fingerprint(self.split.samples[self.labelled.rows]),
            self.labelled.domain,
            # These two shape the inputs, though other rows than the labelled ones can decide them.
            model.blueprint.shapes,
            self.features.present is None,
            self.features.trunks,
            {name: _as_trained(m.encoder) for name, m in self.settings.modalities.items()},
            self.settings.head,
            self.settings.recipe.source,
        )
        trained = []
        for stage in stages:
            key = digest(key, stage.name, stage.settings)
            if key not in self._source_stages:
                folder = self.cache / "sources" / key
                with _held(folder.with_suffix(".lock")):
                    self._source_stages[key] = self._train(stage, model, folder, "")
            trained.append(self._source_stages[key])
            model = trained[-1].model
        return trained

    def _train(self, stage: Stage, previous: Model, folder: Path, task: str) -> Trained:
        subject = f" to {task}" if task and self.settings.recipe.protocol == "subjects" else ""
        title = f"seed {self.seed}: {stage.name}{subject}"
        run = StageRun(stage, previous, self.inference, (self.seed, task))

        def record(history: History) -> None:
            if self.curves:
                extend_curves(self.curves / file_name(task) / stage.name, history)

        trained = train(run, folder, self.settings.options.checkpoint_seconds, title, record)
        if hosts.leading():
            _log_stage(title, stage, trained)
        return trained


def _as_trained(encoder: EncoderSpec) -> EncoderSpec:
    """The encoder without the setting that changes only how much memory training takes."""
    pretrained = isinstance(encoder, PretrainedSpec)
    return replace(encoder, gradient_checkpointing=False) if pretrained else encoder  # type: ignore[type-var]


@contextmanager
def _held(path: Path) -> Iterator[None]:
    """The leading host holds the lock for all. They wait in short turns, and so can be stopped."""

    def acquired() -> bool:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            stack.enter_context(FileLock(path, blocking=False))
            return True
        return False

    with ExitStack() as stack:
        if not hosts.lead(acquired):
            log.info("Waiting for another run, which is training %s", path.with_suffix(""))
            while not hosts.lead(acquired):
                with hosts.interruptible():
                    time.sleep(0.5)
        yield


def _log_stage(title: str, stage: Stage, trained: Trained) -> None:
    last_epoch = {k: np.mean(v[-stage.steps_per_epoch :]) for k, v in trained.history.items()}
    if "confident" in trained.memo:
        coverage = trained.memo["confident"].mean(1)
        last_epoch["pseudo-label coverage"] = coverage[-1]
        if (without := int((coverage == 0).sum())) > len(coverage) / 2:
            log.warning(
                "%s: no pseudo-label was confident in %d of %d epochs, so the terms that need "
                "them were zero. Lower the method's threshold, or train the source model longer.",
                *(title, without, len(coverage)),
            )
    log.info("%s: %s", title, ", ".join(f"{k} {v:.3g}" for k, v in last_epoch.items()))
