from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmda_jax.evaluation.curves import extend_curves


def scalars(root):
    """Steps and values by run and term, as TensorBoard reads them."""
    found = {}
    for folder in {path.parent for path in root.rglob("events.*")}:
        events = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
        for tag in events.Tags()["scalars"]:
            points = [(event.step, event.value) for event in events.Scalars(tag)]
            found[folder.relative_to(root).as_posix(), tag] = points
    return found


def test_tensorboard_reads_each_step_once_however_often_a_run_resumes(tmp_path):
    history = {"loss": [step / 4 for step in range(300)], "é" * 90: [-1.5] * 300}
    for steps in (9, 9, 200, 150, 300):
        extend_curves(tmp_path, {term: log[:steps] for term, log in history.items()})
    assert scalars(tmp_path) == {(".", term): [*enumerate(log, 1)] for term, log in history.items()}
