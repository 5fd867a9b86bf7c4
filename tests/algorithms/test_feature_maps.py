"""A loss that needs slots, on an encoder that has none."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from marl_vad import UsageError
from marl_vad.algorithms.assembly import check_run, make_algorithm


class Mapped(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.relu(nn.Conv(4, (4, 4), 4)(images))


class Pooled(Mapped):
    def __call__(self, images):
        return super().__call__(images).mean((1, 2))


def test_vad_trains_the_layers_of_a_user_s_feature_map_from_the_same_first_weights(game):
    white = {"encoder": {"kind": f"{__file__}:Mapped"}, "render": {"size": 16, "background": "white"}}
    trainer, plain = (make_algorithm(game("Recall", arm, **white)) for arm in ("vad", "pixel"))
    start = trainer.init(0)
    learner, state = trainer.learners["agent_0"], start.learners["agent_0"]
    jax.tree.map(np.testing.assert_array_equal, state.params["encoder"], plain.init(0).params["agent_0"]["encoder"])
    played = trainer.side(trainer.play(start, np.arange(trainer.play_size)), 0)
    grads = jax.jit(jax.grad(lambda own: learner.forward(own, state, played, jax.random.key(0), 0.0)[1].loss))(
        state.params
    )
    assert np.abs(grads["encoder"]["network"]["Conv_0"]["kernel"]).max() > 0
    assert not any(leaf.any() for leaf in jax.tree.leaves(grads["policy"]))


@pytest.mark.parametrize(
    ("arm", "kind", "cause"),
    [("vad", "Pooled", "no places in it; return a feature map"), ("vad-mirror", "Mapped", "slots the policy reads")],
)
def test_what_cannot_serve_is_told_why(game, arm, kind, cause):
    with pytest.raises(UsageError, match=cause):
        check_run(game("Recall", arm, encoder={"kind": f"{__file__}:{kind}"}))


@pytest.mark.parametrize("arm", ["curl-cnn", "spr-cnn"])
def test_a_rival_goes_with_flat_features(game, arm):
    assert check_run(game("Recall", arm)) > 0
