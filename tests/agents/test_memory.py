import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from marl_vad.agents.memory import GRU, recent_actions


def test_the_gru_is_flax_s_cell_and_is_wiped_where_an_episode_begins():
    rng = np.random.default_rng(0)
    memory, inputs, first = rng.normal(size=(2, 3)), rng.normal(size=(4, 2, 5)), np.arange(8).reshape(4, 2) == 5
    shapes = jax.eval_shape(GRU(3).init, jax.random.key(0), memory, inputs, first)["params"]
    ours = jax.tree.map(lambda x: rng.normal(size=x.shape), shapes)
    theirs = {
        f"h{gate}": {"kernel": kernel} for gate, kernel in zip("rzn", np.split(ours["kernel"], 3, -1), strict=True)
    }
    theirs["hn"]["bias"] = ours["bias"]
    for place, gate in enumerate("rzn"):
        theirs[f"i{gate}"] = jax.tree.map(lambda x, place=place: np.split(x, 3, -1)[place], ours["inputs"])
    found = GRU(3).apply({"params": ours}, memory, inputs, first)
    for step in range(4):
        memory, _ = nn.GRUCell(3).apply({"params": theirs}, memory * ~first[step, :, None], inputs[step])
        np.testing.assert_allclose(found[step], memory, atol=1e-5)


def test_recent_actions_are_oldest_first_and_stop_at_a_reset():
    recent = recent_actions(jnp.arange(1.0, 6).reshape(5, 1, 1, 1), jnp.arange(5)[:, None] == 3, 2)
    assert recent.reshape(5, 2).tolist() == [[0, 0], [0, 1], [1, 2], [0, 0], [0, 4]]
