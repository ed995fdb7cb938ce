"""Float64 results of the original authors' code; each file names its source."""

import json
from pathlib import Path

import numpy as np


def load(name):
    """The file `reference_values/<name>.json`, with every list of numbers as an array."""
    path = Path(__file__).parent / "reference_values" / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8"), object_hook=_with_arrays)


def _with_arrays(fields):
    return {key: np.array(v) if isinstance(v, list) else v for key, v in fields.items()}
