"""The names by which a config asks for a method."""

from mmda_jax.core import require
from mmda_jax.methods import (
    a3d2,
    braid,
    can,
    ccl,
    cdan,
    cmsda,
    dada,
    daln,
    dann,
    fdd,
    ita,
    mmd,
    musaco,
    oracle,
    pcl,
    seal,
    source_only,
    top_k,
)
from mmda_jax.methods.common.method import Method

METHODS: dict[str, Method] = {
    "source_only": source_only.METHOD,
    "seal": seal.METHOD,
    "musaco": musaco.METHOD,
    "musaco_uda": musaco.UDA,
    "dann": dann.METHOD,
    "cdan": cdan.METHOD,
    "ita": ita.METHOD,
    "ccl": ccl.METHOD,
    "daln": daln.METHOD,
    "dada": dada.METHOD,
    "pcl": pcl.METHOD,
    "fdd": fdd.METHOD,
    "a3d2": a3d2.METHOD,
    "mmd": mmd.METHOD,
    "can": can.METHOD,
    "top_k": top_k.METHOD,
    "cmsda": cmsda.METHOD,
    "braid": braid.METHOD,
    "oracle": oracle.METHOD,
}
BUILT_IN = frozenset(METHODS)


def register_method(name: str, method: Method) -> None:
    """Lets configs made from now on choose `method` as `name`, and set it in that section.

    Registering a name again replaces its method, since a config file may be loaded many times.
    """
    require(name not in BUILT_IN, f"{name!r} is a built-in method; choose another name.")
    require(
        name.isidentifier(),
        f"{name!r} cannot name a config section; use letters, digits and underscores.",
    )
    METHODS[name] = method
