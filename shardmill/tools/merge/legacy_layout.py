"""Infers from a file's first records which of the older scripts' tasks it belongs to."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill.config.tools import MergeConfig
from shardmill.dataset.folder import MANIFEST
from shardmill.dataset.manifest import PADDED, Manifest
from shardmill.dataset.record_scanner import RecordScanner
from shardmill.errors import ShardmillError, quoted_list
from shardmill.features.packing import LENGTHS
from shardmill.readers.examples import Example, read_example
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES
from shardmill.readers.legacy_metadata import LegacyMetadata
from shardmill.tasks import registry
from shardmill.tasks.legacy import LegacyRecords
from shardmill.tokenization.base import Tokenizer
from shardmill.tools.merge.arguments import RecordFileInput
from shardmill.tools.record_files import RecordFile, infer_features, task_of

_SAMPLE = 20
_SIZED = ("input_ids", "masked_lm_ids")


@dataclasses.dataclass(frozen=True)
class LegacyLayout:
    """A legacy file's layout. `header` is a manifest's top level, minus what needs a full scan."""

    header: Manifest
    features: dict[str, dict[str, Any]]
    legacy: LegacyRecords


def layout_of(
    given: RecordFileInput,
    tokenizer: Tokenizer,
    legacy_metadata: Sequence[LegacyMetadata],
    config: MergeConfig,
) -> LegacyLayout:
    path, found = given.file.path, infer_features(itertools.islice(_examples(given.file), _SAMPLE))
    if not found:
        raise ShardmillError(f"{path} holds no whole tf.train.Example. Leave it out.")
    if LENGTHS[0] in found:
        raise ShardmillError(
            f"{path} is a shard of a dynamic or packed dataset, which needs its {MANIFEST}. Name "
            "the dataset's folder instead."
        )
    task = task_of(found)
    if not (legacy := registry.task_named(task).legacy() if task else None):
        raise ShardmillError(
            f"{path} has the features {quoted_list(found, 8)}, which are not those of BERT's or "
            "ALBERT's scripts. Leave it out, or prepare its source again."
        )
    legacy.require_adoptable(path, given.split, found)
    length, predictions = (max(1, *found[n]["shape"]) if n in found else 1 for n in _SIZED)
    features = {}
    for feature in legacy.schema(length, predictions):
        own, size = found.get(feature.name), (feature.shape or (1,))[0]
        if feature.name in legacy.new_features or (
            feature.name in legacy.optional_features and not own
        ):
            continue
        dtype = "float32" if feature.name in legacy.float_features else feature.dtype
        if not own or own["dtype"] not in (dtype, feature.dtype) or own["shape"] != [size]:
            raise ShardmillError(
                f"{path} looks like records for {task}, but has no {feature.name} of {size:,} "
                f"{feature.dtype} values. Leave it out, or prepare its source again."
            )
        features[feature.name] = {"dtype": own["dtype"], "shape": list(feature.shape)}
    header = {
        "task": task,
        **legacy.header(features, legacy_metadata, config),
        "max_seq_length": features["input_ids"]["shape"][0],
        "record_layout": PADDED,
        "tokenizer": tokenizer.identity(),
    }
    return LegacyLayout(header, features, legacy)


def _examples(file: RecordFile) -> Iterator[Example]:
    for block in RecordScanner(file.path, file.gzipped):
        frames = block.frames
        for start, end in zip(frames.starts[block.places], frames.ends[block.places], strict=True):
            message = frames.data[start + HEADER_BYTES : end - FOOTER_BYTES].tobytes()
            yield read_example(message) or {}
