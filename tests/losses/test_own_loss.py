import pytest

from marl_vad import UsageError
from marl_vad.algorithms.assembly import check_run
from marl_vad.losses.summed import make_loss

SOURCE = """
import marl_vad

class Mine(marl_vad.AuxiliaryLoss):
    widths: tuple = ()

    def __call__(self, clip, key, progress):
        return {}

def plain_function(): ...

class Plain: ...
"""


def config_of(smoke, tmp_path, returned, name="Mine", **options):
    (tmp_path / "mine.py").write_text(SOURCE.format(returned))
    return smoke(f"{tmp_path}/mine.py:{name}", agent={"loss_options": options})


@pytest.mark.parametrize(
    ("returned", "name", "options", "cause"),
    [
        ("clip.slots.mean()", "Mine", {}, "must return"),
        ("clip.slots, {}", "Mine", {}, "must be a scalar"),
        ("clip.slots.mean(), {'note': 'text'}", "Mine", {}, "note must be a scalar"),
        ("clip.causes()", "Mine", {}, "uses_actions"),
        ("clip.slots @ clip.slots", "Mine", {}, r"mine.py, line 8: TypeError"),
        ("(", "Mine", {}, "can't import.*SyntaxError"),
        ("0.0, {}", "Other", {}, "can't import.*Other"),
        ("0.0, {}", "plain_function", {}, "must be a class"),
        ("0.0, {}", "Plain", {}, "subclass"),
        ("0.0, {}", "Mine", {"wieght": 1}, "wieght"),
    ],
)
def test_a_wrong_loss_is_refused(smoke, tmp_path, returned, name, options, cause):
    with pytest.raises(UsageError, match=cause):
        check_run(config_of(smoke, tmp_path, returned, name, **options))


def test_a_loss_needs_no_parameters_and_takes_lists_as_options(smoke, tmp_path):
    config = config_of(smoke, tmp_path, "clip.slots.mean(), {}", widths=[1, 2])
    check_run(config)
    assert (config.arm, make_loss(config).widths) == ("mine", (1, 2))


def test_a_loss_can_come_from_an_installed_module(smoke):
    assert type(make_loss(smoke("again=marl_vad:VAD"))).__name__ == "VAD"
