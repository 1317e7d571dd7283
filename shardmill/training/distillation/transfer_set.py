"""The transfer set: the examples that a student learns from, with its teacher's outputs.

They are the training records, their augmented copies, and any unlabelled text. Each block of them
is a shard that is named by a digest of all that it depends on. So an interrupted run, or another
one with the same `--cache_dir`, makes only the shards that are missing.
"""

import collections
import dataclasses
import functools
import hashlib
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

import google_crc32c
import numpy as np

from shardmill import files
from shardmill.builds.shard_writer import index_entries
from shardmill.config.distillation import DistillConfig
from shardmill.dataset.folder import listed_sizes
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Split
from shardmill.dataset.records import encode_records, schema_of
from shardmill.errors import ShardmillError
from shardmill.features.layout import count_tokens
from shardmill.models.attention import MASK_VALUE
from shardmill.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from shardmill.models.checkpoints.model_folder import spec_to_json
from shardmill.training.distillation.augmentation import Augmenter
from shardmill.training.distillation.output_losses import TEACHER
from shardmill.training.distillation.unlabelled_text import UnlabelledText
from shardmill.training.inference import ModelRunner
from shardmill.training.model_inputs import POSITION
from shardmill.training.run_context import RunContext
from shardmill.training.task_model import Outputs, TaskModel

TRANSFER_SET = "transfer_set"
_FORMAT_VERSION = 1
_BLOCK_TOKENS = 1 << 19
_FILE_NAME = re.compile(r"([0-9a-f]{32})\.(tfrecord|index|json)")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Block:
    kind: str
    name: str
    examples: int
    make: Callable[[], Outputs]


class TransferSet:
    """Making one reads and counts all examples, but writes nothing.

    The shards have the outputs of the `teacher` only if it `keeps_outputs`.
    """

    def __init__(
        self,
        context: RunContext,
        config: DistillConfig,
        checkpoint: Checkpoint,
        teacher: TaskModel,
        keeps_outputs: bool,
    ) -> None:
        self._context, self._teacher, self._keeps_outputs = context, teacher, keeps_outputs
        self._is_shared = bool(config.cache_dir)
        self._root = files.locate(config.cache_dir or context.folder.path(TRANSFER_SET))
        size = config.eval_batch_size
        self._runner = ModelRunner(teacher, context.engine, size, compute=teacher.teacher_outputs)
        self._unlabelled = self._augmenter = None
        if config.unlabelled_file:
            tokenizer = context.dataset.tokenizer
            self._unlabelled = UnlabelledText(config, teacher, self._runner, tokenizer)
        self._of_augmenter: list[Any] = []
        if config.augmentation_model:
            settings = config.num_augmentations, config.augmentation_prob
            filler = open_checkpoint(config.augmentation_model)
            self._augmenter = Augmenter(context, filler, *settings)
            self._of_augmenter = [_model_digest(filler), *settings]
        self._of_teacher: list[Any] = [_FORMAT_VERSION]
        if keeps_outputs:
            self._of_teacher += [_model_digest(checkpoint), spec_to_json(teacher.spec)]
        self._names, self._counts = list[str](), collections.Counter[str]()
        for block in self._blocks():
            self._names.append(block.name)
            self._counts[block.kind] += block.examples
        self.examples, self.digest = self._counts.total(), _digest(self._names)

    def describe(self) -> str:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in self._counts.items())
        kept = ", with the teacher's outputs" * self._keeps_outputs
        return f"Transfer set: {counts} examples{kept}, in {self._root}."

    @functools.cached_property
    def outputs(self) -> list[str]:
        """The names of the teacher's outputs."""
        return [n.removeprefix(TEACHER) for n in self._first_example if n.startswith(TEACHER)]

    def write(self) -> Split:
        """Every worker runs the models, and the chief writes."""
        engine, done = self._context.engine, 0
        sizes = files.sizes_under(self._root)
        lacking = engine.all_mean(*(not self._is_whole(name, sizes) for name in self._names))
        missing = set(itertools.compress(self._names, lacking))
        if not missing:
            _log.info("The whole transfer set is already there.")
        for block in self._blocks() if missing else ():
            if block.name in missing:
                missing.remove(block.name)
                columns = self._with_outputs(block.make())
                if engine.chief:
                    self._write_shard(block.name, columns)
            self._context.display.advance(
                "Transfer set", done := done + block.examples, self.examples
            )
        if engine.chief and not self._is_shared:
            wanted = set(self._names)
            ours = filter(None, map(_FILE_NAME.fullmatch, sizes))
            files.remove(self._path(found[0]) for found in ours if found[1] not in wanted)
        engine.all_mean(0)
        shards = [files.read_json(self._path(f"{name}.json")) for name in self._names]
        if not all(shards):
            raise ShardmillError(
                f"A worker does not find the files in {self._root}. Put that folder where all can "
                "read it, and leave it alone during the run."
            )
        return Split(TRANSFER_SET, self._root, shards, self._features)

    def _blocks(self) -> Iterator[_Block]:
        size = max(1, _BLOCK_TOKENS // self._teacher.spec.max_seq_length)
        for examples in self._labelled(size):
            yield self._plain_block("labelled", examples)
        if augmenter := self._augmenter:
            for examples in self._labelled(max(1, size // augmenter.copies)):
                source = _digest(self._of_augmenter, examples)
                make = functools.partial(augmenter.copies_of, examples, int(source, 16))
                count = augmenter.copies * len(examples["input_ids"])
                yield _Block("augmented", _digest([self._of_teacher, source]), count, make)
        for batch in self._unlabelled.batches(size) if self._unlabelled else ():
            count = len(batch["input_ids"])
            examples = {  # Nothing reads the labels, but all shards must have the same features.
                name: batch.get(name, np.zeros((count, *like.shape[1:]))).astype(like.dtype)
                for name, like in self._first_inputs.items()
            }
            yield self._plain_block("unlabelled", examples)

    def _plain_block(self, kind: str, examples: Outputs) -> _Block:
        name = _digest(self._of_teacher, examples)
        return _Block(kind, name, len(examples["input_ids"]), lambda: examples)

    def _labelled(self, size: int) -> Iterator[Outputs]:
        records = max(1, size // self._teacher.encoder_inputs(self._teacher.spec))
        batches = SplitRecords(self._context.splits[0]).batches(records)
        return map(self._teacher.transfer_examples, batches)

    @functools.cached_property
    def _first_inputs(self) -> Outputs:
        return self._teacher.transfer_examples(SplitRecords(self._context.splits[0]).take([0]))

    @functools.cached_property
    def _first_example(self) -> Outputs:
        return self._with_outputs(self._first_inputs)

    @functools.cached_property
    def _features(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"dtype": "float32" if one.dtype.kind == "f" else "int64", "shape": one.shape[1:]}
            for name, one in self._first_example.items()
        }

    def _with_outputs(self, examples: Outputs) -> Outputs:
        if not self._keeps_outputs:
            return examples
        is_padding = examples["input_mask"] == 0
        found = self._runner.outputs_of({**examples, POSITION: np.arange(len(is_padding))})
        outputs = {n: rows for n, rows in found.items() if n not in (*examples, POSITION)}
        for name in self._teacher.token_outputs:  # A softmax over the tokens must skip these.
            outputs[name][is_padding] = MASK_VALUE
        return {**examples, **{TEACHER + name: rows for name, rows in outputs.items()}}

    def _write_shard(self, name: str, columns: Outputs) -> None:
        """The entry comes last, so a shard that has one is whole."""
        lengths = count_tokens(columns)
        frames, bounds = encode_records(schema_of(self._features), columns, lengths)
        data = frames.tobytes()
        entry = {"file": f"{name}.tfrecord", "index": f"{name}.index", "examples": len(lengths)}
        entry |= {"bytes": len(data), "uncompressed_bytes": len(data)}
        entry["crc32c"] = f"{google_crc32c.value(data):08x}"
        files.publish(self._path(f"{name}.tfrecord"), data)
        files.publish(self._path(f"{name}.index"), index_entries(bounds[:-1], lengths))
        files.publish(self._path(f"{name}.json"), files.json_bytes(entry))

    def _is_whole(self, name: str, sizes: dict[str, int]) -> bool:
        if f"{name}.json" not in sizes or not (
            entry := files.read_json(self._path(f"{name}.json"))
        ):
            return False
        return all(sizes.get(n) == size for n, size in listed_sizes([entry], ()))

    def _path(self, name: str) -> str:
        return files.join(self._root, name)


def _digest(facts: Any, columns: Outputs | None = None) -> str:
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, rows in (columns or {}).items():
        digest.update(f"{name}{rows.shape}{rows.dtype}".encode())
        digest.update(np.ascontiguousarray(rows).data)
    return digest.hexdigest()[:32]


def _model_digest(checkpoint: Checkpoint) -> str:
    archive = checkpoint.archive
    weights = [_digest(None, {name: archive.read(name)}) for name in sorted(archive.readers)]
    return _digest([weights, spec_to_json(checkpoint.spec)])
