import imageio.v3 as iio
import numpy as np

from marl_vad import TrainedRun
from marl_vad.reporting.watch import BACKGROUND, CAPTION, CELL, MARGIN, TILE, write_gif
from marl_vad.storage.published import SUITE


def test_masks_are_shown_beside_a_textured_frame(tmp_path):
    write_gif(TrainedRun(SUITE / "textured/vad-mirror/seed_0"), tmp_path / "episode.gif")
    picture, side = iio.imread(tmp_path / "episode.gif")[5, MARGIN + CAPTION :], 2 * CELL[1] - CAPTION - MARGIN
    assert (picture[:side, MARGIN : MARGIN + side].max(-1) > max(BACKGROUND)).mean() > 0.95
    tiles = picture[:TILE, side + 2 * MARGIN :].reshape(TILE, -1, CELL[0], 3)[:, :, :TILE]
    lit = (tiles.max(-1) > 50).mean((0, 2))  # of which an arrow is at most 0.5%
    assert len(lit) == 4 and 0.008 < lit.max() < 0.1 and np.ptp(lit) > 0
