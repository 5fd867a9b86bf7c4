import functools
from dataclasses import replace
from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import VAD, AuxiliaryLoss, as_images
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.descent import gradient, gradient_step
from marl_vad.algorithms.experience import Experience
from marl_vad.algorithms.ppo import ppo_epochs, ppo_loss, ppo_targets
from marl_vad.config.sources import load_class

KEY = jax.random.key(0)


def started(config):
    """Agent 0's learner, its first state, and four episodes that it played."""
    trainer = make_algorithm(config)
    state = trainer.init(0)
    played = trainer.side(trainer.play(state, jnp.arange(trainer.play_size)), 0)
    return trainer.learners["agent_0"], state.learners["agent_0"], jax.tree.map(lambda x: x[:, :4], played)


def ppo_gradient(learner, state, played):
    targets = ppo_targets(played, played.values, learner)
    grads, _, terms = gradient(ppo_loss, 1, {"": learner}, {"": state}, ({"": played}, targets), KEY, 0.0)
    return grads[""], terms, targets


def auxiliary_gradient(learner, state, played, progress=0.0):
    loss = lambda params: learner.forward(params, state, played, KEY, progress)[1].loss  # noqa: E731
    return jax.jit(jax.value_and_grad(loss))(state.params)


def clip_of(learner, state, played):
    return learner.clip(state.params, state.target_params, played, *learner.replay(state.params, played))


def untouched(grads):
    return [jax.tree_util.keystr(path) for path, leaf in jax.tree.leaves_with_path(grads) if not np.abs(leaf).max() > 0]


@pytest.fixture(scope="module")
def vad(smoke):
    return started(smoke("vad-light"))


@pytest.mark.parametrize(
    ("arm", "changes"),
    [
        ("vad-light", {}),
        ("pixel", {"task": "centred", "episode_length": 3, "rollout_length": 6}),
        ("vad", {"task": "textured", "encoder": {"kind": "keypoints"}, "episode_length": 3, "rollout_length": 6}),
    ],
)
def test_every_parameter_gets_a_gradient_and_every_first_ratio_is_one(smoke, arm, changes):
    grads, terms, targets = ppo_gradient(*started(smoke(arm, **changes)))
    assert set(grads) == {"policy", "encoder", *["loss"] * (arm != "pixel")} and untouched(grads) == []
    assert abs(terms["approx_kl"]) < 1e-7
    assert terms["policy_loss"] == pytest.approx(-np.average(targets.advantages, weights=targets.weights), abs=1e-5)


@pytest.mark.parametrize("arm", ["vad", "vad-self", "recon", "savi", "spr", "inverse"])
def test_each_loss_reaches_the_encoder_and_nothing_else(arm, vad, smoke):
    trainer = make_algorithm(smoke(f"{arm}-light"))
    assert [learner.loss is None for learner in trainer.learners.values()] == [False, True, True]
    learner, state = trainer.learners["agent_0"], trainer.init(0).learners["agent_0"]
    jax.tree.map(np.testing.assert_array_equal, state.params["encoder"], vad[1].params["encoder"])
    _, grads = auxiliary_gradient(learner, state, vad[2])
    assert untouched(grads["encoder"]) == []
    assert len(untouched(grads["policy"])) == len(jax.tree.leaves(grads["policy"]))
    if arm == "spr":  # its target encoder trails the learned one by 1%
        old, new = state.params["encoder"], jax.jit(learner.apply)(state, grads, 0.0)
        expected = jax.tree.map(lambda old, new: 0.99 * old + 0.01 * new, old, new.params["encoder"])
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=3e-7), new.target_params["encoder"], expected)


def test_a_sum_is_its_parts_added(vad, smoke):
    trainer = make_algorithm(smoke("recon+spr", encoder={"kind": "light"}))
    learner, state = trainer.learners["agent_0"], trainer.init(0).learners["agent_0"]
    total = jax.jit(learner.forward)(state.params, state, vad[2], KEY, 0.0)[1]
    expected = total.terms["aux_recon_recon"] + 5 * total.terms["aux_spr_cosine_distance"]
    assert total.loss == pytest.approx(float(expected), rel=1e-5)


class Greedy(AuxiliaryLoss):
    """Asks for everything, and uses a Dropout and a BatchNorm."""

    uses_actions = uses_rewards = uses_policy = uses_encoder = uses_others_actions = uses_batch = True
    clip_episodes, target_decay = 2, 0.9

    batches = set()

    @nn.compact
    def __call__(self, clip, key, progress):
        assert clip.slots.shape[1] == 2 and clip.batch.frames is None
        self.batches.add(clip.batch.slots.shape[1])
        policy, values = clip.policy(clip.encode(0.5 * as_images(clip.frames)))
        hidden = nn.Dropout(0.5, deterministic=False)(nn.BatchNorm(use_running_average=False)(clip.features))
        return (policy.entropy() + values + hidden[..., 0] ** 2).mean(), {}


def test_a_loss_is_given_what_it_asks_for_and_nothing_else(vad, smoke):
    asked = ("actions", "rewards", "policy", "encode", "encode_target", "others_actions", "batch")
    assert [getattr(clip_of(*vad), name) for name in asked] == [None] * 7
    trainer = make_algorithm(config := smoke(f"{__file__}:Greedy", encoder={"kind": "light"}))
    learner, state, played = started(config)
    episodes, clip = trainer.play(trainer.init(0), jnp.arange(8)), clip_of(learner, state, played)
    assert trainer.facts == {"privileged": True}
    np.testing.assert_array_equal(clip.actions.argmax(-1), played.actions[:, :2])
    np.testing.assert_array_equal(clip.others_actions.argmax(-1)[..., 1], episodes.actions[2][:, :2])
    np.testing.assert_array_equal(clip.rewards[:-1], episodes.rewards[:, :2, 0])
    policy, values = jax.jit(lambda: clip.policy(clip.encode_target(clip.frames)))()
    found, acted = [policy.log_prob(played.actions[:, :2]), values], [played.log_probs[:, :2], played.values[:, :2]]
    np.testing.assert_allclose(found, acted, atol=1e-4)

    after, _ = gradient_step(lambda *_: (0.0, {}), learner, state, played, (), KEY, 0.0)
    assert untouched(jax.tree.map(jnp.subtract, after.params, state.params)) == []
    assert untouched(jax.tree.map(jnp.subtract, after.loss_state, state.loss_state)) == []
    # Every episode of the step, where its clip has two. The trainer has its own copy of this file.
    assert 4 in load_class(f"{__file__}:Greedy", "loss").batches


def test_agents_that_share_parameters_keep_their_own_rows(smoke):
    trainer = make_algorithm(smoke("blind", share_parameters=True, pixel_agents=[0, 1, 2]))
    tags = jnp.broadcast_to(10.0 * jnp.arange(2)[:, None] + jnp.arange(3), (4, 2, 3))
    episodes = SimpleNamespace(sides={"agent_0": Experience(*[tags] * 8)})
    np.testing.assert_array_equal(
        jax.tree.leaves(trainer.experience(episodes, "agent_0")), [[[0, 1, 2, 10, 11, 12]] * 4] * 8
    )
    assert trainer.side(episodes, 2).actions.tolist() == [[2, 12]] * 4


def test_pieces_and_the_host_loop_give_the_whole_minibatchs_update(game):
    whole, state, played = started(game("Fuse", "state"))
    one, other = (
        epochs(ppo_loss, learner, state, played, played.values, KEY, 0.0)[0].params
        for epochs, learner in (
            (jax.jit(ppo_epochs, static_argnums=0), whole),
            (ppo_epochs, replace(whole, piece_size=1)),
        )
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), one, other)


def test_the_rate_falls_to_zero_and_each_part_is_clipped_alone(vad):
    learner, before, _ = vad
    grads = jax.tree.map(jnp.ones_like, before.params)
    grads["loss"] = jax.tree.map(lambda x: 1e12 * x, grads["loss"])  # would crush the others under one clip
    after = jax.jit(learner.apply)(before, grads, 0.75)
    for part, share in (("policy", 1), ("encoder", learner.config.encoder_rate)):
        step = jax.tree.leaves(before.params[part])[0] - jax.tree.leaves(after.params[part])[0]
        np.testing.assert_allclose(step, 0.25 * share * learner.config.learning_rate, rtol=0.02)


@pytest.fixture(scope="module")
def knowing(smoke):
    return started(smoke("vad-self-light", policy={"own_actions": True}, ppo={"encoder_share": 1.0}))


def test_an_agent_that_knows_its_actions_replays_as_it_played(knowing):
    learner, state, played = knowing
    assert not played.seen.actions[0].any() and not played.seen.evidence[:2].any()
    np.testing.assert_array_equal(played.seen.actions[2:].argmax(-1)[..., 0], played.actions[:-2])
    np.testing.assert_array_equal(played.seen.actions[1:].argmax(-1)[..., 1], played.actions[:-1])
    again = jax.jit(lambda: learner.replay(state.params, played)[1].seen)()
    np.testing.assert_allclose(again.evidence, played.seen.evidence, atol=2e-3)
    grads, *_ = ppo_gradient(learner, state, played)
    assert set(grads) == {"policy", "encoder", "finder", "loss"} and untouched(grads) == []
    assert jax.eval_shape(functools.partial(clip_of, replace(learner, loss=VAD())), state, played).guesses is None


def test_with_no_share_of_the_elbo_the_encoder_gets_none_through_the_agents_guesses(knowing):
    learner, state, played = knowing
    weights = learner.loss.config.model_copy(update={"elbo_share": 0.0, "recon_weight": 0.0})
    _, grads = auxiliary_gradient(
        replace(learner, loss=learner.loss.clone(config=weights, self_weight=0.0)), state, played
    )
    assert len(untouched(grads["encoder"])) == len(jax.tree.leaves(grads["encoder"]))
    assert untouched(grads["finder"]) == []


def test_a_clip_says_which_slots_idle(smoke):
    shapes = jax.eval_shape(lambda: clip_of(*started(smoke("vad-light", encoder={"reach": 0.2}))).present)
    assert (shapes.shape, shapes.dtype) == ((27, 1, 7), bool)


def test_a_loss_fades(vad):
    learner, state, played = vad
    fading = replace(learner, config=learner.config.model_copy(update={"loss_fade": 0.8}))
    whole, faded = jax.jit(
        lambda: [x.forward(state.params, state, played, KEY, 0.5)[1].loss for x in (learner, fading)]
    )()
    assert faded == pytest.approx(0.6 * float(whole), rel=1e-5)
