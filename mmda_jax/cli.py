"""The `mmda` command."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

_OVERRIDE = "--config."
_EXAMPLE = """example:
  mmda --config=configs/seal_watch.py --config.seeds="(0,1,2,3)" --config.train.epochs=10

Any setting can be changed with --config.KEY=VALUE. Run a command again to resume it.

other commands:
  mmda convert CHECKPOINT OUTPUT   turns PyTorch weights into safetensors"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status: 2 for a user's mistake."""
    options, overrides = _parse(list(sys.argv[1:] if arguments is None else arguments))
    # Imported late, so that --help does not wait for JAX.
    from mmda_jax.core import UserError

    _show_log()
    try:
        options.command(options, overrides)
    except UserError as error:
        print(f"mmda: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"mmda: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("mmda: stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130
    return 0


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, dict[str, str]]:
    if arguments[:1] == ["convert"]:
        parser = argparse.ArgumentParser(prog="mmda convert", description=_convert.__doc__)
        parser.add_argument("checkpoint", type=Path, help="the authors' .pth file")
        parser.add_argument("output", type=Path, help="the .safetensors file to write")
        parser.set_defaults(command=_convert)
        return parser.parse_args(arguments[1:]), {}
    parser = argparse.ArgumentParser(
        prog="mmda",
        description="Trains a multimodal classifier, adapts it without new labels, and reports.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, metavar="FILE", help="a file with get_config()")
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/<config>/<method>")
    parser.set_defaults(command=_train)
    flags = {argument.split("=")[0] for argument in arguments if argument.startswith(_OVERRIDE)}
    for flag in sorted(flags):
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    return options, {flag.removeprefix(_OVERRIDE): getattr(options, flag) for flag in flags}


def _show_log() -> None:
    log = logging.getLogger("mmda_jax")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)


def _train(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    from mmda_jax.config import load_config
    from mmda_jax.evaluation.summary import summary_text
    from mmda_jax.experiment import run
    from mmda_jax.training.devices import keep_compiled_code

    config = load_config(options.config, overrides)
    workdir = Path(options.workdir or Path("runs", Path(options.config).stem, config.method))
    config.cache = config.cache or str(Path(options.workdir or "runs", "cache"))
    keep_compiled_code(Path(config.cache).expanduser() / "compiled")
    print(f"\n{summary_text(run(config, workdir))}\nReport: {workdir / 'report.html'}")


def _convert(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Writes a PyTorch checkpoint's tensors as safetensors. Needs PyTorch; runs no pickle."""
    from mmda_jax.models.pretrained import convert_checkpoint

    convert_checkpoint(options.checkpoint, options.output)
