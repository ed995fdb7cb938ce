"""The names by which a config asks for a method."""

from mmda_jax.methods import musaco, oracle, seal, source_only
from mmda_jax.methods.common.method import Method

METHODS: dict[str, Method] = {
    "source_only": source_only.METHOD,
    "seal": seal.METHOD,
    "musaco": musaco.METHOD,
    "musaco_uda": musaco.UDA,
    "oracle": oracle.METHOD,
}
