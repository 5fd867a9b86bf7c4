"""XLA's default fusions on a CPU get some sums wrong past 32,768 rows (jax-ml/jax#39103). Our workers turn them off,
and a user's own trainer doesn't."""

import jax
import numpy as np
import pytest

from marl_vad import VAD, Clip


@pytest.mark.skipif(not jax.__version__.startswith(("0.10.", "0.11.", "0.12.")), reason="others may lack the option")
def test_l_vad_and_its_gradient_are_the_same_without_xlas_fusions():
    vad, key = VAD(), jax.random.key(0)
    slots = np.random.default_rng(0).normal(size=(34, 331, 3, 8)).astype(np.float32)  # 32,769 transitions
    params = jax.jit(vad.init)(key, Clip(slots[:2, :1]), key)
    loss = jax.jit(jax.value_and_grad(lambda both: vad.apply(both[0], Clip(both[1]), key)[0])).lower((params, slots))
    fused, plain = (
        jax.tree.leaves(loss.compile(options)((params, slots)))
        for options in (None, {"xla_cpu_experimental_ynn_fusion_type": ""})
    )
    for one, other in zip(fused, plain, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3 * np.abs(other).max())
