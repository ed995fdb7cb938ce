"""The data-parallel mesh. Nothing outside `training` knows about devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from mmda_jax.core import require


@dataclass(frozen=True)
class Devices:
    """Rows are split over the mesh axis `data`; all else is on every device."""

    mesh: Mesh

    @classmethod
    def of(cls, devices: Sequence[jax.Device] | None = None) -> Self:
        """A mesh over `devices`, or over all of them."""
        # Explicit axes would reject streams whose slices the devices do not divide.
        return cls(Mesh(np.array(devices or jax.devices()), ("data",), (AxisType.Auto,)))

    @property
    def by_row(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def require_divides(self, setting: str, rows: int) -> None:
        """Raises a `UserError` that suggests valid sizes unless the devices divide `rows`."""
        count = self.mesh.size
        below = rows // count * count
        sizes = " or ".join(str(size) for size in (below, below + count) if size)
        require(
            rows == below, f"{setting} is {rows}, which {count} devices do not divide. Use {sizes}."
        )


def keep_compiled_code(folder: Path) -> None:
    """Lets later processes skip compilation. A cache folder that JAX already has stays."""
    jax.config.update(
        "jax_compilation_cache_dir", jax.config.values["jax_compilation_cache_dir"] or str(folder)
    )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
