"""The data-parallel mesh. Nothing outside `training` knows about devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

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
        by_host = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        # Explicit axes would reject streams whose slices the devices do not divide.
        return cls(Mesh(np.array(by_host), ("data",), (AxisType.Auto,)))

    @property
    def by_row(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def share(self, rows: int) -> slice:
        """The part of a batch of `rows` that this host's devices take."""
        devices, each = [*self.mesh.devices.flat], rows // self.mesh.size
        first = devices.index(self.mesh.local_devices[0])
        return slice(first * each, (first + len(self.mesh.local_devices)) * each)

    def spread(self, shares: Any, rows: int) -> Any:
        """A batch of `rows`, from each host's `share` of it. No host sends anything."""
        if not self.mesh.is_multi_process:
            return shares  # The jitted function places it.
        assemble = jax.make_array_from_process_local_data
        return jax.tree.map(lambda x: assemble(self.by_row, x, (rows, *x.shape[1:])), shares)

    def replicate(self, tree: Any) -> Any:
        """Arrays of which all hosts hold equal copies, on every device."""
        if not self.mesh.is_multi_process:
            return jax.device_put(tree, self.replicated)

        def everywhere(x: Any) -> jax.Array:  # `device_put` would gather all copies to compare.
            copies = [jax.device_put(x, device) for device in self.mesh.local_devices]
            return jax.make_array_from_single_device_arrays(np.shape(x), self.replicated, copies)

        return jax.tree.map(everywhere, tree)

    def local(self, tree: Any) -> Any:
        """Replicated arrays as ones that this host can compute with alone."""
        if not self.mesh.is_multi_process:
            return tree
        return jax.tree.map(lambda x: x.addressable_data(0), tree)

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
