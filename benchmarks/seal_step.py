"""Times SEAL's training step, input pipeline included, beside the PyTorch yardstick's.

python -m benchmarks.seal_step path/to/grid.py
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType

import jax
import torch

from benchmarks.timing import alternate, import_script, stepper
from mmda_jax import load_config
from mmda_jax.inputs import load_table
from mmda_jax.settings import resolve
from mmda_jax.training.devices import Devices
from mmda_jax.training.trainer import StageRun
from mmda_jax.trial import Trial


def compare(yardstick: ModuleType, name: str, root: Path, steps: int, rounds: int) -> list[float]:
    """Seconds per step: the yardstick's, then ours."""
    overrides = {"train.epochs": steps * (rounds + 1), "data.root": str(root)}
    settings = resolve(load_config(f"configs/seal_{name}.py", overrides).to_dict())
    with tempfile.TemporaryDirectory() as cache:
        trial = Trial(settings, load_table(settings), 0, Path(cache), Devices.of(jax.devices()[:1]))
    task, _ = trial.split.tasks[0]
    (stage,) = settings.method.target_stages(settings.method_settings, settings.recipe, task)
    ours = stepper(StageRun(stage, trial.untrained(), trial.inference, 0), steps)

    grid = yardstick.Grid(yardstick.DATASETS[name](), 0)
    train = partial(yardstick.train, yardstick.Seal(grid), grid, steps)

    def theirs() -> None:
        train()
        torch.zeros(()).item()  # Waits for a GPU.

    return [seconds / steps for seconds in alternate(rounds, theirs, ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path, help="the PyTorch script grid.py")
    parser.add_argument("--data", nargs="+", choices=("watch", "dsads"), default=("watch", "dsads"))
    parser.add_argument("--steps", type=int, default=60, help="steps per round")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if jax.default_backend() == "gpu":
        torch.set_default_device("cuda")
    yardstick = import_script(options.yardstick)
    root = import_script(options.yardstick.with_name("tasks.py")).DATA / "dsads"
    print(f"{jax.devices()[0].device_kind}, {torch.get_num_threads()} threads")
    for name in options.data:
        theirs, ours = compare(yardstick, name, root, options.steps, options.rounds)
        print(
            f"{name}: PyTorch {1e3 * theirs:.1f} ms, mmda-jax {1e3 * ours:.1f} ms per step, "
            f"ratio {theirs / ours:.2f}"
        )


if __name__ == "__main__":
    main()
