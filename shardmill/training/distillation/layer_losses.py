"""How far a student is from its teacher. Each function returns a sum for each example."""

from keras import ops

from shardmill.models.encoder import EXAMPLE_LENGTHS, example_ids_and_positions
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.training.task_model import Features


def state_errors(own: Tensor, theirs: Tensor, mask: Tensor) -> Tensor:
    """Adds up, over tokens, the mean squared error of vectors: [examples, length, width]."""
    errors = ops.square(as_float(own) - as_float(theirs))
    return ops.sum(ops.mean(errors, axis=2) * as_float(mask), axis=1)


def attention_errors(own: Tensor, theirs: Tensor, pairs: Tensor) -> Tensor:
    """The same over pairs of tokens, for scores before the softmax: [examples, heads, from, to]."""
    return ops.sum(ops.mean(ops.square(own - theirs), axis=1) * pairs, axis=(1, 2))


def pairs_in(features: Features) -> Tensor:
    """Returns 1 for each two tokens of one example: [examples, from, to]."""
    owners = (
        example_ids_and_positions(features)[0]
        if EXAMPLE_LENGTHS in features
        else features["input_mask"]
    )
    together = as_float(as_float(owners)[:, :, None] == as_float(owners)[:, None, :])
    return together * as_float(features["input_mask"])[:, :, None]
