"""Records as other programs write them: with TensorFlow's own classes."""

from tests.support import CLS, SEP


def message(**features):
    import tensorflow as tf

    def feature(values):
        if values and isinstance(values[0], bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
        if values and isinstance(values[0], float):
            return tf.train.Feature(float_list=tf.train.FloatList(value=values))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    held = tf.train.Features(feature={name: feature(own) for name, own in features.items()})
    return tf.train.Example(features=held).SerializeToString()


def write_records(path, messages, compression=""):
    import tensorflow as tf

    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for one in messages:
            writer.write(one)
    return path


def laid_out(ids, length=16):
    padding = [0] * (length - len(ids) - 2)
    return {
        "input_ids": [CLS, *ids, SEP, *padding],
        "input_mask": [1] * (len(ids) + 2) + padding,
        "segment_ids": [0] * length,
    }


def row(number, label, **changes):
    """A record of BERT's run_classifier.py."""
    own = laid_out([5 + number % 50, 5 + number // 50])
    return message(**own | {"label_ids": [label], "is_real_example": [1]} | changes)
