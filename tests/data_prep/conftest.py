import pytest

from mmda_jax.files import load_function


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Writes a miniature with `write(root)`, and gives the root and the loader's table."""

    def prepare(name, write):
        folder = tmp_path_factory.mktemp(name)
        write(folder / "raw data")
        table = load_function(f"data_prep/{name}.py", "prepare")(folder / "raw data", folder)
        return folder / "raw data", table

    return prepare
