import distrax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

from marl_vad import Clip, CloningFromObservation, MirrorConfig, MirrorVAD
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.losses.imitation import cross_entropy, fading
from marl_vad.losses.mirror import MotionModel
from marl_vad.losses.teachers import action_information, choose_teachers, over_episode, own_slot, when_chosen

KEY = jax.random.key(0)
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]) / 2
ME, OTHER, LANDMARK, ROCK, DRIFTER = range(5)


def test_the_weight_falls_to_nothing_halfway():
    weights = [fading(0.3, 0.5, progress) for progress in (0, 0.25, 0.5, 1)]
    assert weights == pytest.approx([0.3, 0.15, 0, 0])


def test_an_action_that_is_ruled_out_is_not_copied():
    assert cross_entropy(jnp.array([0.25, 0.25, 0.5]), jnp.array([-1.0, -3.0, -1e9])) == 1


@pytest.mark.parametrize(("reset", "sums"), [(None, [6, 10.5, 17.25]), (2, [2, 2.5, 16])])
def test_a_sum_over_an_episode_fades_both_ways_and_stops_at_a_reset(reset, sums):
    clip = Clip(jnp.zeros((3, 1, 1, 5)), first=None if reset is None else jnp.arange(3)[:, None] == reset)
    assert over_episode(jnp.array([[1.0], [2], [16]]), clip, 0.5)[:, 0].tolist() == sums


def test_the_teacher_is_the_other_slot_whose_actions_vary():
    """Slot 0 shows the agent's actions a frame late. Slot 1 takes two actions, 2 only one, and 3 is unclear.

    Slot 4 is a second one on the agent.
    """
    own, other = jnp.array([0, 1, 0, 1, 1, 0]), jnp.array([2, 1, 2, 1, 0, 0])
    shown = jnp.stack([jnp.roll(own, 1), jnp.roll(other, 1), jnp.full(6, 2), jnp.full(6, -1), jnp.roll(own, 1)], -1)
    clip = Clip(jnp.zeros((6, 1, 5, 5)).at[..., 1:4, 0].set(1), actions=jax.nn.one_hot(own, 3)[:, None], action_lag=1)
    explanations = 50 * jax.nn.one_hot(shown[:-1, None], 3)
    me, (chosen, known) = own_slot(explanations, clip), when_chosen(explanations, clip)
    assert chosen[:4, 0, 1].argmax(-1).tolist() == [2, 1, 2, 1] and known[:, 0, 1].tolist() == [True] * 4 + [False] * 2
    information = action_information(chosen, known, clip)
    assert information[0, 0] == pytest.approx([np.log(2), np.log(2), 0, 0, np.log(2)], abs=1e-6)
    teachers, weights = choose_teachers(information, me, 2, clip)
    assert (me.argmax(-1) == 0).all() and teachers[0, 0, 0].argmax() == 1
    assert weights[0, 0] == pytest.approx([1, 0], abs=1e-6)


def test_the_motion_model_is_a_student_s_t():
    velocity = jnp.array([[0.4, 0.0], [0.1, 0.3]]).reshape(2, 1, 1, 2)
    dense = {"kernel": jnp.tile(-jnp.eye(2) / 16, 5), "bias": PUSHES.ravel() / 4}
    found = MotionModel(5).apply({"params": {"Dense_0": dense, "log_scale": 0.0}}, velocity)
    expected = [stats.multivariate_t([0.3, 0] + push, 0.25**2 + 1e-3, 4).logpdf([0.1, 0.3]) for push in PUSHES]
    assert found.ravel() == pytest.approx(expected, rel=1e-5)


def test_a_latent_action_is_summed_out_and_a_label_is_averaged_over():
    policy, likelihoods = jnp.array([0.9, 0.1]), jnp.array([0.2, 0.6])
    assert MirrorVAD().fit(policy, jnp.log(likelihoods)) == pytest.approx(np.log(0.18 + 0.06))
    labelled = CloningFromObservation().fit(policy, jnp.log(likelihoods))
    assert labelled == pytest.approx(0.25 * np.log(0.9) + 0.75 * np.log(0.1))


def toward(offset, velocity):
    x, y = (offset - velocity / 4).T
    return np.where(abs(x) > abs(y), 1 + (x > 0), 3 + (y > 0))


def scene(seed, competent):
    """The agent acts at random. The other makes for the landmark and not the rock, or acts at random too."""
    rng, rows, actions = np.random.default_rng(seed), [], []
    position, velocity = rng.uniform(-1, 1, (64, 5, 2)), np.zeros((64, 5, 2))
    velocity[:, DRIFTER], shown = rng.uniform(-0.4, 0.4, (64, 2)), velocity
    for _ in range(16):
        rows.append(np.concatenate([position, shown, np.broadcast_to(np.eye(5), (64, 5, 5))], -1))
        chosen = rng.integers(0, 5, (64, 2))
        if competent:
            chosen[:, OTHER] = toward(position[:, LANDMARK] - position[:, OTHER], velocity[:, OTHER])
        position, shown = position + velocity / 16, velocity + rng.normal(0, 0.03, velocity.shape)
        velocity[:, :2] = 0.75 * velocity[:, :2] + PUSHES[chosen]
        actions.append(chosen[:, ME])
    return Clip(jnp.array(rows), actions=jax.nn.one_hot(np.array(actions), 5), action_lag=1)


@pytest.fixture(scope="module", params=[MirrorVAD, CloningFromObservation])
def watcher(request):
    """Trains a loss's models on one scene, and gives what they make of another."""
    loss, optimiser = request.param(MirrorConfig(teachers=1)), optax.adam(1e-2)

    @jax.jit
    def step(params, moments, clip):
        def error(params):
            lesson = loss.apply(params, clip, method="watch")
            return sum(lesson.errors.values()), lesson

        grads, lesson = jax.grad(error, has_aux=True)(params)
        changes, moments = optimiser.update(grads, moments)
        return optax.apply_updates(params, changes), moments, lesson

    def watch(competent):
        clip, fresh = scene(0, competent), scene(1, competent)
        params = jax.jit(loss.init, static_argnames="method")(KEY, clip, method="watch")
        moments = optimiser.init(params)
        for _ in range(100):
            params, moments, _ = step(params, moments, clip)
        lesson = step(params, moments, fresh)[2]
        return fresh.slots, lesson

    return watch


def test_watching_finds_the_teacher_and_its_goal_and_says_what_it_would_do_in_the_agent_s_place(watcher):
    slots, lesson = watcher(competent=True)
    assert (lesson.me.argmax(-1) == ME).mean() > 0.95 and (lesson.teachers.argmax(-1) == OTHER).mean() > 0.9
    assert (lesson.goals.argmax(-1) == LANDMARK).mean() > 0.9 and lesson.trust == 1
    offsets = slots[:-1, :, LANDMARK, :2] - slots[:-1, :, ME, :2]
    right = toward(offsets.reshape(-1, 2), slots[1:, :, ME, 2:4].reshape(-1, 2))
    assert (lesson.target[:-1].argmax(-1).ravel() == right).mean() > 0.8


def test_one_who_acts_at_random_is_not_trusted(watcher):
    assert watcher(competent=False)[1].trust < 0.1


def test_copying_ends_on_time_and_needs_a_policy():
    clip, loss = scene(0, True), MirrorVAD()
    with pytest.raises(ValueError, match="needs the clip's policy"):
        jax.eval_shape(loss.init, KEY, clip, KEY)

    @jax.jit
    def pull(progress):
        def total(logits):
            own = clip.replace(policy=lambda seen: (distrax.Categorical(logits=logits), None))
            return Trusting().init_with_output(KEY, own, KEY, progress)[0][0]

        return jnp.abs(jax.grad(total)(jnp.zeros(5))).sum()

    class Trusting(MirrorVAD):
        def watch(self, clip):
            return super().watch(clip).replace(trust=1.0)

    assert pull(0.1) == pytest.approx(pull(0.0) / 2) and pull(0.0) > 0 == pull(0.2)


def test_the_imitator_watches_from_each_partner_s_place_and_acts_as_state_does(smoke):
    imitator, plain = (make_algorithm(smoke(arm, task="partners")) for arm in ("state-imitator", "state"))
    episodes = imitator.play(imitator.init(0), jnp.arange(8))
    own = imitator.side(episodes, 0)
    places = (own.others_views.slots * own.others_views.me[..., None]).sum(-2)[..., :2]
    np.testing.assert_allclose(places, episodes.states.p_pos[:, :, 1:3] / 1.4, atol=1e-6)
    np.testing.assert_array_equal(own.others_views.actions[1:, :, 0, -1].argmax(-1), episodes.actions[1][:-1])
    assert imitator.team == plain.team
    assert (imitator.facts.get("privileged"), plain.facts.get("privileged")) == (True, None)
