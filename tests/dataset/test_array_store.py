import numpy as np

from shardmill.builds.array_store import StoredArrays, store_arrays
from shardmill.builds.ledger import Attempt
from shardmill.dataset.folder import DatasetFolder


def test_arrays_come_back_with_their_types_and_shapes(tmp_path):
    arrays = {
        "turned": np.arange(6, dtype=np.int32).reshape(2, 3).T,
        "flags": np.array([True, False, True]),
        "empty": np.empty((0, 4)),
        "names": np.array([b"a\n", b"", b"long"]),
        "blank": np.array([b"", b""]),
        "single": np.array(1.5),
    }
    folder = DatasetFolder(str(tmp_path))
    store_arrays(Attempt(folder, 3), {f"dev/{name}": array for name, array in arrays.items()})
    stored = StoredArrays(folder, 3)
    found = stored.under("dev/")
    assert list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
    single, flags = stored.columns("dev/single", "dev/flags")
    assert single == 1.5 and flags.flags.writeable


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
