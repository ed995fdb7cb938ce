"""The number of epochs between two labellings of the target."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "Epochs between labellings",
        "configs/musaco_watch.py",
        lambda config: sweep("musaco.relabel_epochs", (1, 2, 4, 10, 20)),
        protocol="subjects",
        by_epoch=True,
    )
