"""How XLA should compile for a CPU."""

from importlib import metadata


def compiler_options() -> dict[str, str]:
    """For `jax.jit(train, compiler_options=...)`. They change nothing on a GPU.

    On a CPU, XLA then uses its library YNNPACK for matrix products alone. Its other fusions are slower on arrays this
    small, and are reported to give wrong results in some of these versions (jax-ml/jax#39103).
    """
    is_known = metadata.version("jaxlib").startswith(("0.10.", "0.11.", "0.12."))  # an unknown option is fatal
    return {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"} if is_known else {}
