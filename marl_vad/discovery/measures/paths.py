"""How directly a path leads to a goal."""

import numpy as np
from jaxtyping import Float


def path_measures(path: Float[np.ndarray, "T B 2"], goal: Float[np.ndarray, "B 2"]) -> dict[str, np.ndarray]:
    """Each path's measures, up to its point nearest to the goal.

    Straightness is the distance between its ends over its length, and 0 if it never sets off. Height is its
    greatest rise. Progress is the share of the distance to the goal that it closes.
    """
    distance = np.linalg.norm(path - goal, axis=-1)
    path = np.take_along_axis(path, np.minimum(np.arange(len(path))[:, None], distance.argmin(0))[..., None], 0)
    length = np.linalg.norm(np.diff(path, axis=0), axis=-1).sum(0)
    return {
        "straightness": np.linalg.norm(path[-1] - path[0], axis=-1) / np.maximum(length, 1e-9),
        "height": (path[..., 1] - path[0, :, 1]).max(0),
        "progress": 1 - distance.min(0) / distance[0],
    }
