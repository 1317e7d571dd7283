"""Works out from a file's first records which of the older scripts' tasks they are for."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.config.datasets import MergeConfig
from shardmill.config.settings import items_of
from shardmill.dataset.checking.survey import Survey
from shardmill.dataset.folder import MANIFEST
from shardmill.dataset.foreign import RecordFile, infer_features, task_of
from shardmill.dataset.manifest import PADDED, Manifest
from shardmill.dataset.merging.claims import Claim, agreed
from shardmill.dataset.merging.inputs import GivenRecords
from shardmill.errors import ShardmillError, listing
from shardmill.features.classification import classification_schema
from shardmill.features.natural_questions import NqRecipe
from shardmill.features.packing import LENGTHS
from shardmill.features.pretraining import pretraining_schema
from shardmill.features.schema import Schema
from shardmill.features.squad import SquadRecipe
from shardmill.features.windows import Geometry
from shardmill.readers import glue
from shardmill.readers.examples import Example, read_example
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES
from shardmill.tokenization.base import Tokenizer

_SAMPLE = 20
_SIZED = ("input_ids", "masked_lm_ids")
_OPTIONAL = {
    *("token_boundary", "is_real_example", "example_id"),
    *("unique_ids", "is_impossible", "cls_index", "p_mask"),
}
_ONLY_OURS = {"source_id", "question_index"}


@dataclasses.dataclass(frozen=True)
class Layout:
    """`header` is a manifest's top level. Its `labels` and SQuAD's version may not be known yet."""

    header: Manifest
    features: dict[str, dict[str, Any]]


def layout_of(
    given: GivenRecords, tokenizer: Tokenizer, claims: Sequence[Claim], config: MergeConfig
) -> Layout:
    path, found = given.file.path, infer_features(itertools.islice(_examples(given.file), _SAMPLE))
    if not found:
        raise ShardmillError(f"{path} holds no whole tf.train.Example. Leave it out.")
    if LENGTHS[0] in found:
        raise ShardmillError(
            f"{path} is a shard of a dynamic or packed dataset, which needs its {MANIFEST}. Name "
            "the dataset's folder instead."
        )
    task = task_of(found)
    if task in ("squad", "nq") and (given.split != "train" or "start_positions" not in found):
        raise ShardmillError(
            f"{path} is taken for evaluation records, which cannot be scored without their "
            f"questions. Give those to prepare_{task} as --dev_file, and merge that dataset."
        )
    if task is None or task.startswith("table_"):
        raise ShardmillError(
            f"{path} has the features {listing(found, 8)}, which are not those of BERT's or "
            "ALBERT's scripts. Leave it out, or prepare its source again."
        )
    length, predictions = (max(1, *found[n]["shape"]) if n in found else 1 for n in _SIZED)
    features = {}
    for feature in _schema(task, length, predictions):
        own, size = found.get(feature.name), (feature.shape or (1,))[0]
        if feature.name in _ONLY_OURS or (feature.name in _OPTIONAL and not own):
            continue
        # ALBERT-TF2.0 stores two of SQuAD's features as floats.
        dtype = "float32" if feature.name in ("is_impossible", "p_mask") else feature.dtype
        if not own or own["dtype"] not in (dtype, feature.dtype) or own["shape"] != [size]:
            raise ShardmillError(
                f"{path} looks like records for {task}, but has no {feature.name} of {size:,} "
                f"{feature.dtype} values. Leave it out, or prepare its source again."
            )
        features[feature.name] = {"dtype": own["dtype"], "shape": list(feature.shape)}
    header = {
        "task": task,
        "task_type": f"albert_{'classification' if task == 'regression' else task}",
        **_own_keys(task, features, claims, config),
        "max_seq_length": features["input_ids"]["shape"][0],
        "record_layout": PADDED,
        "tokenizer": tokenizer.identity(),
    }
    return Layout(header, features)


def _examples(file: RecordFile) -> Iterator[Example]:
    for block in Survey(file.path, file.gzipped):
        frames = block.frames
        for start, end in zip(frames.starts[block.places], frames.ends[block.places], strict=True):
            message = frames.data[start + HEADER_BYTES : end - FOOTER_BYTES].tobytes()
            yield read_example(message) or {}


def _schema(task: str, length: int, predictions: int) -> Schema:
    if task == "pretraining":
        return pretraining_schema(length, predictions)
    if task in ("squad", "nq"):
        recipe = SquadRecipe if task == "squad" else NqRecipe
        return recipe(Geometry(length, doc_stride=1, max_query_length=1)).schema(training=True)
    return classification_schema(length, task == "regression")


def _own_keys(
    task: str, features: Mapping[str, Any], claims: Sequence[Claim], config: MergeConfig
) -> dict[str, Any]:
    if task == "pretraining":
        return {
            "objective": config.objective or ("sop" if "token_boundary" in features else "nsp"),
            "max_predictions_per_seq": features["masked_lm_ids"]["shape"][0],
        }
    if task in ("squad", "nq"):
        windows = {key: agreed(claims, key) for key in ("doc_stride", "max_query_length")}
        own = {key: value for key, value in windows.items() if type(value) is int}
        stated = agreed(claims, "version_2_with_negative")
        negatives = stated if isinstance(stated, bool) else None
        return own | ({"version_2_with_negative": negatives} if task == "squad" else {})
    tasks = {str(c.values["processor_type"]) for c in claims if "processor_type" in c.values}
    if len(tasks) > 1 and not config.labels:
        raise ShardmillError(
            f"The meta_data files are for different tasks, {listing(sorted(tasks))}, whose label "
            "ids may not mean the same. Adopt each alone and merge the results, or pass --labels."
        )
    known = glue.find_task(str(agreed(claims, "processor_type")))
    labels = list(items_of(config.labels) or (known.labels if known else ()))
    if len(set(labels)) < len(labels):
        raise ShardmillError(f"--labels has a name twice: {listing(labels)}. Give each id its own.")
    return {
        "processor_type": known.processor_type if known else "CUSTOM",
        "num_texts": None,
        "num_labels": 1,
        "label_type": "float" if task == "regression" else "int",
        "labels": labels if labels and task == "classification" else None,
    }
