import pytest

from tests import synthetic
from tests.training.toy import toy_run


@pytest.fixture(scope="session")
def grid_trial(tmp_path_factory):
    return synthetic.trial(synthetic.config("grid"), tmp_path_factory.mktemp("cache"))


@pytest.fixture
def stage_run(grid_trial):
    return lambda *updates, **options: toy_run(grid_trial, *updates, **options)
