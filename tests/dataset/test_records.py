import numpy as np
import pytest
import tensorflow as tf

from shardmill.dataset.records import encode_records
from shardmill.features.schema import Feature

EDGES = [0, 1, -1, 2**63 - 1, -(2**63), *(2**bits + d for bits in range(7, 63, 7) for d in (-1, 0))]


def random_column(rng, count, shape):
    size = (count, *shape)
    kind = rng.integers(5)
    if kind == 0:
        return "float32", rng.normal(size=size).astype(np.float32)
    if kind == 1:
        return "int64", rng.random(size) < 0.5
    if kind == 2:
        return "int64", rng.choice(np.array(EDGES), size)
    low = -5 if kind == 3 else 0
    return "int64", rng.integers(low, 2 ** rng.integers(1, 31), size).astype(np.int32)


@pytest.mark.parametrize("seed", range(40))
def test_random_batches_equal_what_tensorflow_writes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    count, schema, columns = rng.integers(1, 6), [], {}
    for number in range(rng.integers(1, 6)):
        name = f"f{number}" + "é" * rng.choice([0, 3, 70])
        shape = [(), (1,), (31,), (127,), (128,), (5000,)][rng.integers(6)]
        dtype, columns[name] = random_column(rng, count, shape)
        schema.append(Feature(name, dtype, shape, ""))

    frames, bounds = encode_records(tuple(schema), columns)

    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for row in range(count):
            message = frames[bounds[row] + 12 : bounds[row + 1] - 4].tobytes()
            expected = tf.train.Example()
            for feature in schema:
                entry, values = expected.features.feature[feature.name], columns[feature.name][row]
                if feature.dtype == "float32":
                    entry.float_list.value.extend(np.ravel(values).tolist())
                else:
                    entry.int64_list.value.extend(map(int, np.ravel(values)))
            assert tf.train.Example.FromString(message) == expected
            assert len(message) == expected.ByteSize()
            writer.write(message)
    assert frames.tobytes() == (tmp_path / "theirs").read_bytes()


def test_columns_of_different_lengths_are_a_bug_and_not_a_crash():
    schema = (Feature("a", "int64", (), ""), Feature("b", "int64", (), ""))
    with pytest.raises(ValueError, match="number of examples"):
        encode_records(schema, {"a": np.arange(3), "b": np.arange(2)})
