"""Rewords those of TensorFlow's errors that are no bugs."""

import contextlib
from collections.abc import Iterator, Sequence

import tensorflow as tf

from shardmill.dataset.reading import Split
from shardmill.errors import MachineError, ShardmillError, decode_error

NOT_FINITE = "The model's outputs are not finite. Try --precision=float32."
_PEER_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError)


@contextlib.contextmanager
def explaining_failures(splits: Sequence[Split], to_save_memory: str) -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise MachineError(f"The device ran out of memory. {to_save_memory}") from error
    except tf.errors.DataLossError as error:
        for split in splits:
            split.require_sizes()
            split.require_checksums()
        raise ShardmillError(
            f"The shards in {splits[0].root} are whole, but their index is damaged. Run the "
            "prepare command again with --overwrite."
        ) from error
    except tf.errors.NotFoundError:
        for split in splits:
            split.require_sizes()
        raise
    except _PEER_ERRORS as error:
        raise MachineError(
            "Another worker stopped, or cannot be reached. Run the same command again on all."
        ) from error
    except tf.errors.OpError as error:
        if unpacked := decode_error(error.message):
            raise unpacked from None
        raise
