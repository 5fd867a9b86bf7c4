import pandas as pd
import pytest

from marl_vad.discovery.measures.identity import followers, identity_counts

FRAMES = range(10)
TRUTH = pd.DataFrame(
    [(frame, thing, thing != "rock", x, 0, 2) for frame in FRAMES for thing, x in (("a", 0), ("b", 10), ("rock", 13))],
    columns=["frame", "thing", "agent", "x", "y", "radius"],
)


def tracks(*places):
    """Each track's x in the frames from the first on."""
    rows = [(frame, slot, x, 0) for slot, own in enumerate(places) for frame, x in enumerate(own)]
    return pd.DataFrame(rows, columns=["frame", "slot", "x", "y"], dtype=float)


@pytest.mark.parametrize(
    ("places", "counts", "idf1"),
    [
        ([[1] * 10, [10] * 10], (20, 20, 20), 1),
        ([[0] * 7 + [10] * 3, [10] * 7 + [0] * 3], (14, 20, 20), 0.7),  # a swap
        ([[0] * 10, [10] * 5, [50] * 5], (15, 20, 20), 0.75),  # a loss and a ghost
        ([[0] * 10, [0] * 10, [10] * 10], (20, 20, 30), 0.8),  # a double
        ([[0] * 10, [10] * 10, [13] * 10], (20, 20, 20), 1),  # an object counts neither way
        ([[0] * 10, [11.8] * 10], (20, 20, 20), 1),  # an agent comes first, though the object is nearer
        ([], (0, 20, 0), 0),
    ],
)
def test_idf1(places, counts, idf1):
    found = identity_counts(TRUTH, tracks(*places))
    assert found == counts and found.idf1 == pytest.approx(idf1)


def test_a_thing_is_paired_with_the_track_that_stays_longest_on_it():
    assert followers(TRUTH, tracks([14] * 10, [0] * 3, [50] * 3 + [0] * 7)) == {"rock": 0, "a": 2}
