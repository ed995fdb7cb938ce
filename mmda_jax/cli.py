"""The `mmda` command. The library is imported late, so that --help does not wait for JAX."""

import argparse
import atexit
import gc
import importlib
import logging
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mmda_jax

if TYPE_CHECKING:
    from ml_collections import ConfigDict

Options = argparse.Namespace
_OVERRIDE = "--config."
_EXAMPLE = """example:
  mmda --config=configs/seal_watch.py --config.seeds="(0,1,2,3)" --config.train.epochs=10

Any setting can be changed with --config.KEY=VALUE. Run a command again to resume it.

other commands, each with its own --help:
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status: 2 for a user's mistake."""
    command, options = _parse(list(sys.argv[1:] if arguments is None else arguments))
    log = logging.getLogger("mmda_jax")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        _import_jax()
        command(options)
    except KeyboardInterrupt as error:  # First, as naming `UserError` would import JAX again.
        print("mmda: stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 128 + getattr(error, "signal", 2)
    except (mmda_jax.UserError, OSError) as error:
        print(f"mmda: {error}", file=sys.stderr)
        return 1 if isinstance(error, OSError) else 2
    return 0


def _import_jax() -> None:
    """Hides JAX's modules from the garbage collector, which would scan them for half a second."""
    if "jax" in sys.modules:  # The process is a caller's, whose collector is its own business.
        return
    gc.disable()
    importlib.import_module("mmda_jax.core")
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)


def _train(options: Options) -> None:
    """Trains a multimodal classifier, adapts it without new labels, and reports."""
    _connect(options)
    config = _config(options)
    workdir = Path(options.workdir or Path("runs", Path(options.config).stem, config.method))
    _show(mmda_jax.run(config, workdir), workdir)


def _check(options: Options) -> None:
    """Lists every problem in the data, then counts it by subject, class and domain."""
    print(mmda_jax.check(_config(options, compiles=False)))


def _prepare(options: Options) -> None:
    """Only decodes, corrupts and fills the caches."""
    _connect(options)
    mmda_jax.prepare(_config(options))


def _study(options: Options) -> None:
    """Makes many runs into one table and its plots. Finished runs are skipped."""
    chosen = {
        key: getattr(options, key) for key in ("base", "overrides", "worker", "select", "held_out")
    }
    print(mmda_jax.run_study(options.config, options.workdir, **chosen))


def _predict(options: Options) -> None:
    """Applies a saved model to the raw files of a manifest."""
    mmda_jax.Predictor(options.model).predict_manifest(options.manifest, options.output)
    print(f"Predictions: {options.output}")


def _adapt(options: Options) -> None:
    """Adapts a saved source model to new, unlabelled people."""
    workdir, chosen = (
        Path(options.workdir),
        {"sources": options.sources, "overrides": options.overrides},
    )
    _show(mmda_jax.adapt(options.model, options.manifest, workdir, **chosen), workdir)
    print(f"Adapted models: {workdir / 'model' / '<subject>'}")


def _export(options: Options) -> None:
    """Writes a saved model as StableHLO, for serving without this library."""
    mmda_jax.Export(options.model, dict(options.steps)).write(options.output)
    print(f"Program: {options.output}\nClasses and inputs: {options.output}.json")


def _convert(options: Options) -> None:
    """Writes a PyTorch checkpoint's tensors as safetensors. Needs PyTorch; runs no pickle."""
    from mmda_jax.models.pretrained import convert_checkpoint

    convert_checkpoint(options.checkpoint, options.output)


def _miniature(options: Options) -> None:
    """Writes a tiny imitation of a paper's data set, to try its config on."""
    from mmda_jax.miniatures import write_miniature

    print(
        "Now run:\n  mmda", shlex.join(write_miniature(options.name, options.folder, options.scale))
    )


def _config(options: Options, compiles: bool = True) -> "ConfigDict":
    config = mmda_jax.load_config(options.config, options.overrides)
    config.cache = config.cache or str(Path(options.workdir or "runs", "cache"))
    if compiles:
        from mmda_jax.training.devices import keep_compiled_code

        keep_compiled_code(Path(config.cache).expanduser() / "compiled")
    return config


def _connect(options: Options) -> None:
    flags = (options.coordinator, options.processes, options.process_id)
    if options.distributed or flags != (None, None, None):
        from mmda_jax.training.hosts import connect

        connect(*flags, options.peer_timeout)


def _show(results: dict[str, Any], workdir: Path) -> None:
    import jax

    from mmda_jax.evaluation.summary import summary_text

    if jax.process_index() == 0:
        written = (workdir / name for name in ("report.html", "results.json"))
        print(f"\n{summary_text(results)}\nReport: {next(filter(Path.exists, written))}")


def _worker(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    return index, count


def _steps(text: str) -> tuple[str, int]:
    name, count = text.split("=")
    return name, int(count)


_CONFIG = {"--config": {"required": True, "metavar": "FILE", "help": "a Python config file"}}
_WORKDIR = {"--workdir": {"metavar": "DIR", "help": "default: a folder under runs/"}}
_MODEL = {"--model": {"required": True, "metavar": "DIR", "help": "a work folder's `model`"}}
_MANIFEST = {"--manifest": {"required": True, "metavar": "FILE", "help": "one CSV row per sample"}}
_OUTPUT = {"--output": {"required": True, "metavar": "FILE", "help": "the file to write"}}
_HOSTS = {
    "--distributed": {"action": "store_true", "help": "join the hosts of Slurm or Open MPI"},
    "--coordinator": {"metavar": "HOST:PORT", "help": "or join hosts at this address"},
    "--processes": {"type": int, "metavar": "N", "help": "the number of such hosts"},
    "--process-id": {"type": int, "metavar": "I", "help": "this host's index, from 0"},
    "--peer-timeout": {
        "type": int,
        "default": 60,
        "metavar": "S",
        "help": "the wait for a lost host",
    },
}
_STUDY = {
    "--base": {"metavar": "FILE", "help": "the config of the data set to study"},
    "--worker": {
        "type": _worker,
        "default": (0, 1),
        "metavar": "I/N",
        "help": "do share I, from 0",
    },
    "--select": {"metavar": "SCORE", "help": "source_validation, information or oracle"},
    "--held-out": {
        "type": lambda text: tuple(text.split(",")),
        "default": (),
        "metavar": "A,B",
        "help": "test on these source subjects instead of the real test subjects",
    },
}
_COMMANDS: dict[str, tuple[Callable[[Options], None], dict[str, Any]]] = {
    "": (_train, {**_CONFIG, **_WORKDIR, **_HOSTS}),
    "check": (_check, _CONFIG | _WORKDIR),
    "prepare": (_prepare, {**_CONFIG, **_WORKDIR, **_HOSTS}),
    "study": (_study, {**_CONFIG, **_WORKDIR, **_STUDY}),
    "predict": (_predict, _MODEL | _MANIFEST | _OUTPUT),
    "adapt": (
        _adapt,
        {
            **_MODEL,
            **_MANIFEST,
            "--workdir": {"required": True, "metavar": "DIR", "help": "a new folder"},
            "--sources": {"metavar": "FILE", "help": "labelled data; default: what it trained on"},
        },
    ),
    "export": (
        _export,
        {
            **_MODEL,
            **_OUTPUT,
            "--steps": {
                "type": _steps,
                "action": "append",
                "default": [],
                "metavar": "MODALITY=N",
                "help": "the length to which that modality is padded",
            },
        },
    ),
    "convert": (_convert, {"checkpoint": {"type": Path}, "output": {"type": Path}}),
    "miniature": (
        _miniature,
        {
            "name": {"help": "a paper's config, such as seal_iemocap"},
            "folder": {"type": Path},
            "--scale": {"type": int, "default": 1, "metavar": "N", "help": "N times the samples"},
        },
    ),
}


def _parse(arguments: list[str]) -> tuple[Callable[[Options], None], Options]:
    name = arguments.pop(0) if arguments and arguments[0] in _COMMANDS else ""
    command, accepted = _COMMANDS[name]
    others = "\n".join(f"  {key:10}{c.__doc__}" for key, (c, _) in _COMMANDS.items() if key)
    parser = argparse.ArgumentParser(
        prog=f"mmda {name}".strip(),
        description=command.__doc__,
        epilog=None if name else _EXAMPLE + others,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for flag, settings in accepted.items():
        parser.add_argument(flag, **settings)
    flags = {
        argument.split("=")[0]: None for argument in arguments if argument.startswith(_OVERRIDE)
    }
    for flag in flags if "--workdir" in accepted else ():
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    options.overrides = {flag.removeprefix(_OVERRIDE): getattr(options, flag) for flag in flags}
    return command, options
