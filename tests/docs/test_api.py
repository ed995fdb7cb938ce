"""The reference pages give every public name, with the signature that it has."""

import inspect
import re

import mmda_jax
from mmda_jax import losses, study
from mmda_jax.methods.common.method import Method, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.ops.reversal import ramp, reverse_gradient
from mmda_jax.training.hosts import connect
from tests.docs.pages import ROOT, spans

FOR_EXTENSIONS = [Method, Model, adaptation_stage, weighted, ramp, reverse_gradient, connect]


def signature(name, function):
    """As the pages write it: no types, double quotes, and `...` for a default with no literal."""

    def bare(parameter):
        literal = isinstance(parameter.default, int | float | str | tuple | None)
        kept = literal or parameter.default is parameter.empty
        return parameter.replace(
            annotation=parameter.empty, default=parameter.default if kept else ...
        )

    if function is Model:  # The metaclass of NNX hides it.
        function = Model.__init__
    parameters = inspect.signature(function).parameters.values()
    text = str(inspect.Signature([bare(p) for p in parameters if p.name != "self"]))
    return name + text.replace("'", '"').replace("Ellipsis", "...")


def exported(*modules):
    return {name: getattr(module, name) for module in modules for name in module.__all__}


def listed(page):
    """The signatures that stand first in a row of one of the page's tables."""
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)
    return {span for cell in cells for span in re.findall(r"`([\w.]+\(.*?\))`", cell)}


def test_the_api_page_has_every_signature_and_no_other():
    public = exported(mmda_jax, study) | {value.__name__: value for value in FOR_EXTENSIONS}
    del public["UserError"]
    assert "UserError" in spans(ROOT / "docs/api.md")
    # Their other methods serve the library itself.
    methods = {
        "Export": ("inputs", "write"),
        "Predictor": ("__call__", "predict_manifest", "probabilities"),
        "Table": ("from_arrays",),
    }
    public |= {f"{c}.{m}": getattr(public[c], m) for c, names in methods.items() for m in names}
    assert listed("docs/api.md") == {signature(*item) for item in public.items()}


def test_the_losses_page_has_every_signature_and_no_other():
    assert listed("docs/losses.md") == {signature(*item) for item in exported(losses).items()}
