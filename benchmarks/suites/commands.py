"""Whole commands from process start to exit, beside the yardstick's.

Both sides train the same methods for the same steps. Ours also writes checkpoints, models and a
report. It starts in an empty folder, so it reuses nothing but compiled code.
"""

from collections.abc import Iterator

from benchmarks.harness import ONCE, Case, Context
from benchmarks.processes import flags, mmda, python
from benchmarks.trials import AS_YARDSTICK, data_root, lacking


def cases(context: Context) -> Iterator[Case]:
    seeds, folder = context.size("0123", "0"), context.yardstick
    for method in ("seal", "musaco"):
        for data in ("watch", "dsads"):
            overrides = data_root(context, data) | {"seeds": ",".join(seeds)}
            if method == "seal":
                overrides |= {"compare": False, **context.size({}, {"train.epochs": 1})}
                script, arguments = "grid.py", ["seal", *context.size([], ["--steps=30"])]
            else:
                # Here `compare` trains nothing more: it scores the shared source model.
                overrides |= AS_YARDSTICK
                script, arguments = "subjects.py", ["--methods", "source_only", "musaco"]
            arguments += ["--seeds", *seeds, f"--device={'cuda' if context.gpu else 'cpu'}"]
            ours = [f"--config=configs/{method}_{data}.py", "--workdir=work", *flags(overrides)]
            yield Case(
                f"Whole `{method}_{data}` command",
                context.size("4 seeds", "1 seed"),
                # In this order, the first run fills the cache for the second.
                {"compiling": mmda(*ours, cold=True), "warm compilation cache": mmda(*ours)},
                python("-B", folder / script, data, *arguments) if folder else None,
                skip=lacking(context, data),
                **ONCE,
            )
