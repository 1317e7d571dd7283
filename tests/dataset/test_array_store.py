import numpy as np

from shardmill.builds.array_store import StoredArrays, store_arrays
from shardmill.builds.ledger import Attempt
from shardmill.dataset.folder import DatasetFolder


def test_arrays_come_back_as_they_were_and_small_integers_take_little_room(tmp_path):
    edges = [0, 255, 256, 65_535, 65_536, 2**32 - 1, 2**32, 2**63 - 1, -1, -(2**63)]
    arrays = {str(edge): np.array([[1, edge]]) for edge in edges}
    arrays |= {"ids": np.arange(30_000, dtype=np.int32), "none": np.empty((0, 2), np.int64)}
    arrays |= {"flags": np.array([True]), "floats": np.array([0.5]), "names": np.array([b"ab"])}
    store_arrays(attempt := Attempt(folder := DatasetFolder(str(tmp_path)), 0), arrays)
    found = StoredArrays(folder, 0).under("")
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
    assert [one["bytes"] < 62_000 for one in attempt.outputs.values()] == [True]
