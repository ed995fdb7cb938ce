"""The CPU time and peak memory of preparing each miniature, at one and ten times its size.

Each measurement has a fresh process, and the larger imports are not timed.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

NAMES = ("seal_iemocap", "seal_kinetics50", "musaco_biovid", "musaco_stressid", "musaco_bah")


def write(name: str, root: Path, scale: int) -> None:
    from mmda_jax.miniatures import MINIATURES

    MINIATURES[name].write(root, scale)


def measure(name: str, root: Path, out: Path) -> str:
    import av  # noqa: F401
    import tensorflow_datasets as tfds

    from mmda_jax.files import load_function

    tfds.features.Text()  # The package imports its parts on use.
    prepare = load_function(f"data_prep/{name.partition('_')[2]}.py", "prepare")
    began = time.process_time()
    count = len(prepare(root, out).ids)
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return f"{count:,} | {seconds:.1f} | {peak:.0f}"


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="configs; by default all five")
    names = parser.parse_args().names
    print("| Miniature | Scale | Samples | CPU seconds | Peak MiB |\n" + "| --- " * 5 + "|")
    for name in names:
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                root, out = Path(folder, "raw"), Path(folder, "out")
                apart(write, name, root, scale)
                print(f"| {name} | {scale} | {apart(measure, name, root, out)} |", flush=True)


if __name__ == "__main__":
    main()
