import imageio.v3 as iio
import numpy as np

from marl_vad import LaunchConfig
from marl_vad.cli.main import main
from marl_vad.reporting import watch
from marl_vad.reporting.watch import BACKGROUND, CAPTION, CELL, MARGIN, TILE
from marl_vad.storage.variables import variables


def test_a_shipped_agent_shows_its_masks_and_whom_it_copies(tmp_path, monkeypatch):
    roles, draw = [], watch._picture
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watch, "_picture", lambda *given: roles.append(list(given[3].values())) or draw(*given))
    with variables(LaunchConfig().environment()):  # which watch sets
        assert main(["watch", "Textured"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["textured.gif"]
    assert all(own.count("me") == 1 and any("copied" in role for role in own) for own in roles) and len(roles) == 27

    picture, side = iio.imread("textured.gif")[5, MARGIN + CAPTION :], 2 * CELL[1] - CAPTION - MARGIN
    assert (picture[:side, MARGIN : MARGIN + side].max(-1) > max(BACKGROUND)).mean() > 0.95
    tiles = picture[:TILE, side + 2 * MARGIN :].reshape(TILE, -1, CELL[0], 3)[:, :, :TILE]
    lit = (tiles.max(-1) > 50).mean((0, 2))  # of which an arrow is at most 0.5%
    assert len(lit) == 4 and 0.008 < lit.max() < 0.1 and np.ptp(lit) > 0

    (tmp_path / "textured").mkdir()
    assert main(["watch", "textured"]) == 2, "a folder of the user's comes first"
