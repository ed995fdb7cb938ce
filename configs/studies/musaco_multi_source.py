"""The methods that treat source subjects apart, as in Table 10 of MuSACo's supplement.

This gives that table's scores. Its times come from benchmarks/.
"""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant


def variants(config: ConfigDict) -> list[Variant]:
    methods = ("can", "top_k", "cmsda", "musaco_uda", "musaco")
    return [Variant(name, {"method": name}) for name in methods]


def get_study() -> Study:
    return Study(
        "Multi-source methods",
        "configs/musaco_watch.py",
        variants,
        protocol="subjects",
        measures=("sources_kept",),
    )
