import re

import jax
import numpy as np
import pytest

from marl_vad.launch import placement
from marl_vad.launch.job import Job, LaunchConfig


@pytest.fixture
def stepper(smoke, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "_needed", lambda *_: 0)
    monkeypatch.setattr(placement, "_latest", [])
    launch = LaunchConfig(path="gpu")
    return lambda arm: placement.make_stepper(Job((smoke(arm, task="centred"),), tmp_path, launch=launch), 3)


def test_seeds_share_a_call_unless_that_would_group_convolutions(stepper):
    assert (stepper("vad").width, stepper("vad-thesis").width) == (3, 1)


def test_the_thesis_s_update_has_no_grouped_convolution_and_no_scatter_add(stepper):
    own = stepper("vad-thesis")
    states = jax.eval_shape(jax.vmap(own.algorithm.init), np.zeros(own.width, np.uint32))
    program = str(jax.make_jaxpr(jax.vmap(own.algorithm.update))(states))
    assert set(re.findall(r"(?:feature|batch)_group_count=(\d+)", program)) == {"1"} and "scatter-add" not in program
