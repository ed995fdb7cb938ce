import math
from itertools import islice

import jax
import numpy as np
import pytest
from flax import nnx

from mmda_jax import modality, shift
from mmda_jax.training.trainer import StageRun
from tests import synthetic


def test_the_first_step_on_three_modalities_matches_closed_forms(tmp_path):
    table, config = synthetic.table(), synthetic.config("grid", train__batch_size=24)
    table.modalities["third"] = table.modalities["left"]
    noise, turn = shift("sensor_noise"), shift("rotation")
    config.modalities = {
        "left": modality("vector", {"noise": noise, "turn": turn}, width=8),
        "right": modality("vector", {"noise": noise}, width=7),
        "third": modality("vector", width=4),
    }
    trial = synthetic.trial(config, tmp_path, table)
    settings, (task, _) = trial.settings, trial.split.tasks[0]
    (stage,) = settings.method.target_stages(settings.method_settings, settings.recipe, task)
    run = StageRun(stage, trial.untrained(), trial.inference, 0)
    model = run.model
    for head in (model.classifier.fused, *model.task_heads, *model.domain_heads):
        nnx.update(head.output, jax.tree.map(lambda x: 0 * x, nnx.state(head.output)))
    run.state = run.state._replace(variables=synthetic.arrays(model))

    list(islice(run.steps(), 1))
    terms = {name: values[0] for name, values in run.snapshot().history.items()}
    classes, separation = math.log(3), 3 * math.log(3) + math.log(3 * 2 * 1)
    assert [terms[name] for name in ("task", "augmentation", "separation", "pseudo_label")] == (
        pytest.approx([classes, classes, separation, 2 * classes])
    )
    expected = 2 * classes + 0.5 * separation + 5 * terms["decorrelation"] + 0.2 * 2 * classes
    assert terms["loss"] == pytest.approx(expected)
    counts = [np.asarray(bank.get_value().filled) for bank in run.model.banks]
    assert [count.sum() for count in counts] == [48] * 3
    assert counts[0][1:].sum() + counts[1][1] == 24  # Each target row has one shifted modality.
