import jax
import numpy as np
import pytest

from marl_vad.encoders.convnet import Convolutions
from marl_vad.rendering.frames import shrunk
from marl_vad.rendering.render import render, render_grid
from marl_vad.rendering.scene import Scene

IMAGES = np.random.default_rng(0).random((2, 64, 48, 3), np.float32)


def as_image(planes):
    *batch, _, _, rows, columns = planes.shape
    grid = np.asarray(planes).reshape(-1, 3, 4, 4, rows, columns).transpose(0, 4, 2, 5, 3, 1)
    return grid.reshape(*batch, 4 * rows, 4 * columns, 3)


@pytest.mark.parametrize(("side", "by"), [(64, 1), (32, 2), (16, 4), (4, 4)])  # 12 pixels are 3 patches, an odd number
def test_frames_shrink_to_the_means_of_their_squares(side, by):
    means = IMAGES.reshape(2, 64 // by, by, 48 // by, by, 3).mean((2, 4))
    np.testing.assert_allclose(as_image(shrunk(IMAGES, side)), means, atol=1e-6)


def test_so_do_frames_that_are_drawn_as_a_grid():
    scene = Scene(np.array([[0.3, -0.1]]), np.array([0.4]), np.array([[1.0, 0.5, 0.2]]))
    np.testing.assert_allclose(shrunk(render_grid(scene), 32), shrunk(render(scene), 32), atol=1e-6)


def test_its_products_are_the_convolutions_of_the_library():
    module, images = Convolutions(5, resolution=32), IMAGES[:, :, :36]  # with 9 patches across, they can't be halved
    params = jax.tree.map(lambda x: x + 0.1, jax.jit(module.init)(jax.random.key(0), images))
    first, second = params["params"].values()

    def convolve(images, kernel, side):
        return jax.lax.conv_general_dilated(
            images, kernel.reshape(-1, side, side, 5), (side, side), "VALID", dimension_numbers=("NHWC", "IHWO", "NHWC")
        )

    hidden = 8**0.5 * convolve(images, first["kernel"], 4)
    hidden = np.maximum(hidden - hidden.mean((1, 2), keepdims=True) + first["bias"], 0)
    hidden = np.pad(hidden, [(0, 0), (0, 0), (0, 1), (0, 0)])
    expected = np.maximum(2**0.5 * convolve(hidden, second["kernel"], 2) + second["bias"], 0)
    np.testing.assert_allclose(np.moveaxis(jax.jit(module.apply)(params, images), 0, -1), expected, atol=1e-4)


@pytest.mark.parametrize(("resolution", "cells"), [(64, (16, 12)), (32, (8, 6)), (16, (4, 3))])
def test_the_map_has_a_cell_for_each_patch_of_the_shrunk_frame(resolution, cells):
    planes, _ = jax.eval_shape(Convolutions(5, resolution=resolution).init_with_output, jax.random.key(0), IMAGES)
    assert planes.shape == (5, 2, *cells)
