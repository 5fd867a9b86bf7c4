import pytest

from marl_vad.cli.flags import given
from marl_vad.cli.main import make_parser


@pytest.mark.parametrize("command", ["train", "discover"])
def test_flags_are_read_as_a_wandb_sweep_writes_them(command):
    line = [command, "--vad.robust=False", "--vad.elbo_weight=0.02", "--vad.difference=true"]
    assert given(make_parser().parse_args(line), "run") == {
        "vad": {"robust": False, "elbo_weight": 0.02, "difference": True}
    }


def test_and_as_people_type_them():
    line = "train --no-ppo.anneal --continuous --pixel-agents 0 2 --ppo.reward-shift -0.5 --seeds 1 --render.images 007"
    assert given(make_parser().parse_args(line.split()), "run") == {
        "ppo": {"anneal": False, "reward_shift": -0.5},
        "continuous": True,
        "pixel_agents": [0, 2],
        "seeds": [1],
        "render": {"images": "007"},
    }
