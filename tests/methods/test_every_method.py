"""What every registered method must do, in every protocol that it names."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from mmda_jax.data.features import Features
from mmda_jax.evaluation.metrics import accuracy
from mmda_jax.methods.registry import METHODS
from mmda_jax.training.checkpoints import Checkpoints
from mmda_jax.training.state import parameter_names
from mmda_jax.training.step import compile_step
from mmda_jax.training.trainer import StageRun
from tests import synthetic
from tests.synthetic import arrays, same

CASES = [(name, protocol) for name, method in METHODS.items() for protocol in method.protocols]
MAIN = ("source_only", "seal", "musaco", "braid")
# For tests that compile the step again. The list keeps its order, so each case is fitted once.
slow_for_baselines = pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=() if c[0] in MAIN else pytest.mark.slow) for c in CASES],
    ids="-".join,
    indirect=True,
)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, cache, tmp_path_factory):
    name, protocol = request.param
    config, folder = synthetic.config(protocol, name), tmp_path_factory.mktemp(name)
    trial = synthetic.trial(config, cache)
    return SimpleNamespace(
        config=config, trial=trial, folder=folder, fitted=synthetic.fit(trial, folder)
    )


def last_stage(case, trial=None, task=0):
    """A fresh run of the method's last stage, from the model that came before it."""
    trial, fitted = trial or case.trial, case.fitted[task]
    method, arguments = (
        trial.settings.method,
        (trial.settings.method_settings, trial.settings.recipe),
    )
    stages = method.source_stages(*arguments, fitted.task.sources)
    stages += method.target_stages(*arguments, fitted.task)
    models = [trial.untrained(), *(stage.model for stage in (*fitted.source, *fitted.target))]
    seed = (trial.seed, fitted.task.name if fitted.target else "")
    return StageRun(stages[-1], models[-2], trial.inference, seed)


def final(fitted):
    return [*fitted.source, *fitted.target][-1]


def test_learns_the_task(case):
    for fitted in case.fitted:
        tests = synthetic.tests(case.trial, fitted)
        assert np.mean([accuracy(test.confusion) for test in tests]) > 85


def test_moves_exactly_its_declared_parameters(case):
    run = last_stage(case)
    before, after = arrays(run.model), arrays(final(case.fitted[0]).model)
    declared = {name for update in run.program.members for group in update for name in group}
    moved = {
        name
        for name in parameter_names(run.model, ...)
        if not np.array_equal(before[name], after[name])
    }
    assert moved == declared


def test_compiles_its_step_once_for_all_targets_and_seeds(case, cache):
    other_seed = synthetic.trial(case.config, cache, seed=1)
    runs = [last_stage(case, task=task) for task in range(len(case.fitted))]
    runs.append(last_stage(case, other_seed))
    for run in runs:
        list(run.steps())
    steps = {compile_step(run.program) for run in runs}
    assert [step._cache_size() for step in steps] == [1]


def test_only_the_oracle_depends_on_target_labels(case, tmp_path):
    shuffled = synthetic.with_shuffled_target_labels(case.trial)
    # A cache of its own, so that the source stage really is trained again.
    again = synthetic.fit(synthetic.trial(case.config, tmp_path, shuffled), tmp_path)
    for first, second in zip(map(final, case.fitted), map(final, again), strict=True):
        unchanged = same(arrays(first.model), arrays(second.model)) and same(
            first.memo, second.memo
        )
        assert unchanged != case.trial.settings.method.oracle


def test_resumes_in_mid_epoch_bit_for_bit(case, tmp_path):
    broken, resumed, unbroken = last_stage(case), last_stage(case), final(case.fitted[0])
    list(islice(broken.steps(), broken.total - broken.stage.steps_per_epoch - 2))
    with Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(broken.snapshot())
    with Checkpoints(tmp_path) as checkpoints:
        resumed.resume(checkpoints.restore(resumed.snapshot()))
    assert len(list(resumed.steps())) == broken.stage.steps_per_epoch + 2
    assert same(arrays(resumed.model), arrays(unbroken.model))
    assert same(resumed.memo, unbroken.memo)
    assert resumed.snapshot().history == unbroken.history


@slow_for_baselines
def test_one_and_four_devices_agree(case, cache):
    one, four = last_stage(case), last_stage(case, synthetic.trial(case.config, cache, devices=4))
    assert len(four.state.step.devices()) == 4
    for run in (one, four):
        list(islice(run.steps(), 5))
    one, four = one.snapshot(), four.snapshot()
    for term, values in one.history.items():
        np.testing.assert_allclose(four.history[term], values, rtol=1e-3, atol=1e-4, err_msg=term)
    for name, value in one.state.variables.items():
        np.testing.assert_allclose(four.state.variables[name], value, atol=5e-4, err_msg=name)


def test_predicts_the_same_after_reloading(case, cache, monkeypatch):
    monkeypatch.setattr(Checkpoints, "save", lambda *_: pytest.fail("It trained again."))
    reloaded = synthetic.fit(synthetic.trial(case.config, cache), case.folder)
    for first, second in zip(case.fitted, reloaded, strict=True):
        before, after = (synthetic.tests(case.trial, f)[-1] for f in (first, second))
        assert np.array_equal(before.probabilities, after.probabilities)


@slow_for_baselines
def test_rows_that_lack_a_modality_train_whatever_their_filler(case, cache):
    trial = synthetic.trial(case.config, cache)
    rows = np.arange(len(trial.features.conditions))
    present = np.stack([rows % 5 != 0, rows % 5 != 1], 1)

    def trained(filler):
        class Filled(Features):
            def take(self, *arguments):
                return {
                    name: x._replace(values=np.where(x.present[:, None], x.values, filler))
                    for name, x in super().take(*arguments).items()
                }

        trial.inference.features = Filled(**vars(trial.features) | {"present": present})
        run = last_stage(case, trial)
        list(run.steps())
        return run.snapshot()  # It raises unless every term and variable is finite.

    first, second = trained(0), trained(50)
    assert same(first.state.variables, second.state.variables)
    assert same(first.memo, second.memo)
    assert first.history == second.history
