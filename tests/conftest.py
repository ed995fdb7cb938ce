import jax
import pytest

from mmda_jax.training.devices import Devices, keep_compiled_code

# Four simulated devices, so that any test can compare them with one.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)


def pytest_configure(config):
    keep_compiled_code(config.rootpath / ".pytest_cache" / "compiled")


@pytest.fixture(autouse=True, scope="session")
def one_device_by_default():
    """Whole runs take all devices; one is much quicker to compile for."""
    of = Devices.of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Devices, "of", lambda devices=None: of(devices or jax.devices()[:1]))
        yield
