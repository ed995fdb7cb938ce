from dataclasses import replace

import numpy as np
import pytest

from tests import synthetic


@pytest.mark.parametrize(("protocol", "method"), [("grid", "seal"), ("subjects", "musaco")])
def test_other_test_data_and_no_target_labels_change_no_weight_or_bank(tmp_path, protocol, method):
    config = synthetic.config(protocol, method)
    trial = synthetic.trial(config, tmp_path / "a")
    table, parts = trial.table, trial.split.parts
    tested = np.isin(np.arange(len(table.ids)), parts["test"])[:, None]
    other = replace(
        table,
        labels=np.where(np.isin(table.subjects, config.data.test_subjects), -1, table.labels),
        modalities={name: np.where(tested, 50 * x, x) for name, x in table.modalities.items()},
    )
    again = synthetic.trial(config, tmp_path / "b", other)
    first, second = (synthetic.fit(t, t.cache)[0].target[0] for t in (trial, again))
    assert synthetic.same(synthetic.arrays(first.model), synthetic.arrays(second.model))
    assert synthetic.same(first.memo, second.memo)
