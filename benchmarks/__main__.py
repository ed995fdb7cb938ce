"""Times mmda-jax beside eager PyTorch, and prints one Markdown table."""

import argparse
import importlib
import importlib.util
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Case, Context, Failure, Measured, Side

SUITES = (
    *("steps", "commands", "tuning", "encoders", "losses", "serving"),
    *("methods", "evaluation", "workflows", "preparation"),
)
HEADER = """\
| Work | Size | Ours | PyTorch | Ratio | Compiled | Ratio | Our MiB | PyTorch MiB |
| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"""
LEGEND = """
A ratio is PyTorch's time over ours, so above 1 we are faster. Times are medians of rounds in which
the sides take turns. Compiled is the twin under `torch.compile`, with `--compile`. Memory is the
peak of each side's own process: resident memory, libraries included, or on a GPU the device's,
except for whole commands. A row without a twin shows our side alone."""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; default: all")
    add("--yardstick", type=Path, metavar="DIR", help="holds PyTorch's grid.py and subjects.py")
    add("--data", type=Path, metavar="DIR", default=os.getenv("MMDA_DATA"), help="holds dsads/")
    add("--size", choices=("small", "large"), help="default: small, and large ones with a goal")
    add("--compile", action="store_true", help="also time each twin under torch.compile")
    add("--quick", action="store_true", help="tiny sizes and one round: a test, not a measurement")
    add("--only", default="", metavar="PATTERN", help="a regular expression for work and size")
    add("--rounds", type=int, default=0, metavar="N", help="default: each row's own")
    add("--out", type=Path, metavar="FILE", help="also write the output here")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    for script in ("grid.py", "subjects.py") if options.yardstick else ():
        if not (options.yardstick / script).is_file():
            parser.error(f"--yardstick: {options.yardstick} has no {script}")
    if not importlib.util.find_spec("torch"):
        parser.error("the twins need PyTorch: pip install torch")
    return options


def chosen(case: Case, options: argparse.Namespace) -> bool:
    fits = {None: case.target or not case.large, "small": not case.large, "large": case.large}
    return fits[options.size] and bool(re.search(options.only, f"{case.work} {case.size}", re.I))


def verify(results: list[Any], tolerance: float) -> None:
    """Each array of each side must be near ours, relative to our largest entry."""
    for other in results[1:]:
        if [a.shape for a in other] != [a.shape for a in results[0]]:
            raise Failure("The twin's results have other shapes than ours.")
        for i, (ours, theirs) in enumerate(zip(results[0], other, strict=True)):
            gap, scale = np.abs(ours - theirs).max(), np.abs(ours).max()
            if not gap <= tolerance * scale:
                raise Failure(f"The twin's result {i} is off by {gap:.2g}; ours is {scale:.2g}.")


def rows(bench: Bench, case: Case, context: Context, with_compile: bool) -> Iterator[str]:
    ours = {"": case.ours} if isinstance(case.ours, Side) else case.ours
    twins = [(case.theirs, context)] if case.theirs else []
    tolerance = 5e-2 if context.gpu else 2e-3  # A GPU multiplies in reduced precision.

    def measure(twins: list[tuple[Side, Context]]) -> list[Measured]:
        sides = [(one, context) for one in ours.values()] + twins
        return bench.measure(case, sides, lambda results: verify(results, tolerance))

    measured, compiled = [], ""
    if case.theirs and case.compiles and with_compile:
        try:
            measured = measure([*twins, (case.theirs, replace(context, compiled=True))])
        except Failure as failure:
            print(f"{case.work}, with torch.compile: {failure}", file=sys.stderr)
            compiled = "failed"
    measured = measured or measure(twins)
    theirs = measured[len(ours) :]
    for variant, one in zip(ours, measured, strict=False):
        cells = [", ".join(filter(None, (case.work, variant)))]
        cells += ["; ".join(filter(None, (case.size, one.note))), duration(one.seconds)]
        for other in theirs:
            cells += [duration(other.seconds), f"{other.seconds / one.seconds:.2f}"]
        cells += ["", "", compiled, ""][2 * len(theirs) :]
        peaks = [f"{m.peak / 2**20:,.0f}" for m in (one, *theirs[:1])]
        yield f"| {' | '.join([*cells, *peaks, ''][:9])} |"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    value = scale * seconds
    return f"{value:.{(value < 100) + (value < 10)}f} {unit}"


def machine() -> tuple[bool, str]:
    """Whether JAX has a GPU, and a line on the hardware and the libraries."""
    import jax

    device, cpuinfo = jax.devices()[0], Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    gpu = device.platform == "gpu"
    hardware = f"{[*names, platform.machine()][0]}, {cores} cores, "
    hardware += device.device_kind if gpu else "no GPU"
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch", "transformers"))
    return gpu, f"{hardware}; Python {platform.python_version()}, {versions}."


def report(options: argparse.Namespace, failures: list[str]) -> Iterator[str]:
    gpu, described = machine()
    yardstick, data = (path and path.resolve() for path in (options.yardstick, options.data))
    rounds = options.rounds or int(options.quick)
    notes = ["`--quick` uses tiny sizes: these figures measure nothing."] * options.quick
    if not yardstick:
        notes.append("Without `--yardstick`, the steps and commands have no PyTorch side.")
    yield f"{described}\n\n{HEADER}"
    for name in options.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.suites.{name}")
        with tempfile.TemporaryDirectory() as folder, Bench() as bench:
            context = Context(Path(folder), yardstick, data, gpu, options.quick, rounds)
            for case in (case for case in suite.cases(context) if chosen(case, options)):
                if case.skip:
                    notes.append(f"Skipped: {case.work}, {case.size}. {case.skip}")
                    continue
                try:
                    yield from rows(bench, case, context, options.compile)
                except Failure as failure:
                    failures.append(f"**Failed:** {case.work}, {case.size}. {failure}")
    yield LEGEND
    yield "".join(f"\n- {note}" for note in notes + failures)


def main() -> int:
    options = parse()
    # The sides share the GPU, and only the rows that say so may find compiled code.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    failures: list[str] = []
    with ExitStack() as stack:
        files = [stack.enter_context(options.out.open("w"))] if options.out else []
        for line in report(options, failures):
            for file in (sys.stdout, *files):
                print(line, file=file, flush=True)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
