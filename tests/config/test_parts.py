import ast

import pytest

from marl_vad import UsageError, load_study
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.cli.flags import given
from marl_vad.cli.main import main, make_parser
from marl_vad.config.parts import ALGORITHMS, ENCODERS, LOSSES, TASKS
from marl_vad.config.settings import differences, flatten

MINE = '''
from collections.abc import Callable

import flax.linen as nn
import games
import marl_vad


class Task(games.Cue):
    prize: float = 1.0


class Net(nn.Module):
    widths: tuple[int, ...] = (4,)
    activation: Callable = nn.relu

    @nn.compact
    def __call__(self, images):
        return self.activation(nn.Dense(self.widths[-1])(images.mean((1, 2))))


class Loss(marl_vad.AuxiliaryLoss):
    weight: float = 1.0


class Other(Loss):
    weight: float = 2.0


class Algorithm(marl_vad.IPPO):
    patience: int = 3
    """How long it waits."""
'''


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    return "train --task mine.py:Task --encoder.kind mine.py:Net --algorithm mine.py:Algorithm --arm mine.py:Loss"


def run_of(line):
    return load_study(settings=given(make_parser().parse_args(line.split()), "run")).runs[0]


def compared_names(source):
    """The strings that a module tests a value against, directly or by way of a constant of its own."""
    tree = ast.parse(source)
    constants = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    sides = [
        side for node in ast.walk(tree) if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)
    ]
    sides += [node.value for node in ast.walk(tree) if isinstance(node, ast.MatchValue)]
    sides = [constants.get(ast.unparse(side), side) for side in sides]
    atoms = [atom for side in sides for atom in getattr(side, "elts", [side])]
    return {atom.value for atom in atoms if isinstance(atom, ast.Constant)}


def test_no_module_compares_against_a_part_s_name(root):
    """Older formats stored names that must be told apart, and video's models and worlds are not these parts."""
    assert compared_names('OLD = ("a", "b")\nx == "c" or x.y in OLD or "d" != x\nf("e")') == set("abcd")
    names = {name for role in (TASKS, ENCODERS, LOSSES, ALGORITHMS) for name in role.names}
    files = [file for file in (root / "marl_vad").rglob("*.py") if not {"legacy", "discovery"} & set(file.parts)]
    found = {file.name: names & compared_names(file.read_text("utf-8")) for file in files}
    assert len(files) > 50 and {name: own for name, own in found.items() if own} == {}


def test_a_user_s_parts_get_flags_from_their_fields(mine):
    flags = "--task-options.prize 5 --encoder.options.widths 2 3"
    flags += " --agent.loss-options.weight=0.5 --algorithm-options.patience 1e1"
    trainer = make_algorithm(run_of(f"{mine} {flags}"))
    network = trainer.team["agent_0"].network.encoder.network
    assert (trainer.task.prize, network.widths, trainer.loss.weight, trainer.patience) == (5, (2, 3), 0.5, 10)


def test_a_run_spells_out_its_parts_settings_and_no_others(mine, smoke):
    own = flatten(run_of(mine).model_dump())
    assert own["algorithm_options.patience"] == 3 and own["encoder.options.widths"] == (4,)
    assert not [name for name in own if name.startswith(("vad.", "vdn.", "num_agents", "render.view", "encoder.num"))]
    assert not [name for name in flatten(smoke("state").model_dump()) if "encoder" in name or "loss_" in name]


def test_two_losses_of_a_sum_keep_their_own_defaults_until_one_is_set(mine):
    weights = [
        [part.weight for part in make_algorithm(run_of(f"{mine}+mine.py:Other {flag}")).loss.parts]
        for flag in ("", "--agent.loss-options.weight 7")
    ]
    assert weights == [[1, 2], [7, 7]]


def test_help_lists_them(mine, capsys):
    with pytest.raises(SystemExit):
        main([*mine.split(), "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "--algorithm-options.patience X How long it waits. [3]" in text and "--qmix.mixer-width X Of the" in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            "--arm pixel --vad.elbo-weight 1",
            r"vad.elbo_weight is no setting of these runs \(simple_spread, ippo, atten",
        ),
        ("--arm recon --vad.width 8", "vad.width is no setting"),
        ("--arm state --encoder.kind cnn", "encoder.kind is no setting"),
        ("--arm cnn --encoder.num-slots 9", "encoder.num_slots is no setting"),
        ("--arm pixel --algorithm qmix --vdn.td-lambda 1", "did you mean qmix.td_lambda"),
        ("--arm pixel --task overcooked --decoys 1", "decoys is no setting"),
        ("--arm pixel --ppo.learnin-rate 1", "did you mean ppo.learning_rate"),
        ("--arm pixel --task partners --env simple_tag", "one of task and env"),
        ("--arm cnn --encoder.kind keypoints", "sets the arm cnn apart"),
        ("--arm pixel --total-steps", "expected a number"),
    ],
)
def test_a_flag_that_would_take_no_effect_is_refused(flags, cause):
    with pytest.raises(UsageError, match=cause):
        run_of(f"train {flags}")


def test_a_file_may_hold_the_settings_of_arms_that_a_flag_leaves_out(tmp_path):
    (file := tmp_path / "study.toml").write_text('arms = ["blind", "spr"]\nspr.steps = 2')
    assert [run.arm for run in load_study(config=file, settings={"arms": ["blind"], "seeds": [0]}).runs] == ["blind"]


@pytest.mark.parametrize(
    ("flags", "same"),
    [
        ("--task overcooked", "--task overcooked --algorithm ippo --encoder.kind slots"),
        ("--env MPE_simple_tag_v3", "--task simple_tag --num-agents 4"),
        ("--env overcooked", "--task cramped_room"),
    ],
)
def test_naming_a_default_changes_nothing(flags, same):
    assert run_of(f"train --arm vad {flags}") == run_of(f"train --arm vad {same}")


def test_nor_does_naming_the_default_preset():
    usual, named = (load_study(preset, settings={"task": "overcooked"}).runs[0] for preset in (None, "quick"))
    assert usual == named and named.env_steps == 211_200


def test_a_flag_overrides_what_the_task_brings(tmp_path):
    from PIL import Image

    Image.new("RGB", (8, 8), "red").save(tmp_path / "a.png")
    usual, white, own = (
        run_of(f"train --arm pixel --task textured {flags}").render.model_dump()
        for flags in ("", "--render.background white", f"--render.images {tmp_path / 'a.png'}")
    )
    assert differences(usual, white) == {"background": ("texture", "white"), "drift": (0.5, 0)}
    assert differences(usual, own).keys() == {"images", "images_digest"}


def test_a_run_stores_the_encoder_that_a_name_stood_for(smoke):
    assert [smoke(arm).encoder.kind for arm in ("pixel", "cnn", "spr-keypoints")] == [
        "attention",
        "convnet",
        "keypoints",
    ]


def test_the_self_term_has_a_latent_action_for_each_of_the_task_s(game, smoke):
    assert (game("Forbidden", "vad-self").vad.num_actions, smoke("vad-self", task="overcooked").vad.num_actions) == (
        3,
        6,
    )
