"""What `predict`, `serve` and `load_model` need from a task."""

import abc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, Generic, TypeVar, cast

from shardmill.config.inference import PredictConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import BadInput, ShardmillError
from shardmill.features.listed_examples import Example, ListedExamples, flatten
from shardmill.features.schema import Examples, Schema
from shardmill.files.inputs import InputFile
from shardmill.prediction.instances import BadInstance, InstanceFormat, text_format
from shardmill.prediction.job import PredictJob
from shardmill.prediction.output import PREDICTIONS, in_line_order, json_line, write_rows
from shardmill.prediction.raw_files import parsed_chunks
from shardmill.readers.chunks import ChunkedFile, LineIssue
from shardmill.readers.json_lines import JsonLinesFile
from shardmill.tokenization.base import Tokenizer
from shardmill.training.inference import ModelRunner
from shardmill.training.model_inputs import POSITION
from shardmill.training.task_model import Outputs, TaskModel

Model = TypeVar("Model", bound=TaskModel)
Instance = TypeVar("Instance")
Prediction = dict[str, Any]


class Predictor(abc.ABC, Generic[Model, Instance]):
    """Turns raw inputs into a model's examples, and its outputs into predictions.

    It makes the examples, of `length` tokens, with the same code as the task's pipeline.
    """

    def __init__(
        self, model: Model, runner: ModelRunner, tokenizer: Tokenizer, length: int
    ) -> None:
        self.model, self.runner, self.tokenizer, self.length = model, runner, tokenizer, length

    @property
    def instance_format(self) -> InstanceFormat:
        return text_format(self.model.spec)

    def parse_instance(self, instance: dict[str, Any]) -> Instance:
        """Takes an instance whose keys are checked. It raises `BadInput` to refuse one."""
        return cast(Instance, instance)

    def read_instances(self, given: Any) -> list[Instance]:
        form = self.instance_format
        if isinstance(given, str | bytes) or not isinstance(given, Sequence):
            raise ShardmillError(f"The instances must be a list, such as [{form.outline}].")
        instances = []
        for number, one in enumerate(given):
            try:
                instances.append(self.parse_instance(form.check(one)))
            except BadInput as fault:
                raise BadInstance(number, fault.detail) from None
        return instances

    @abc.abstractmethod
    def predict(self, instances: Sequence[Instance]) -> Iterator[Prediction]:
        """Yields a prediction for each instance. One that has no answer has only an `error`."""

    def predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        """Yields a prediction for each example in a batch. By default that is all its outputs."""
        columns = {name: rows.tolist() for name, rows in outputs.items() if name != POSITION}
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def predict_examples(self, examples: Examples, schema: Schema) -> Iterator[Prediction]:
        """Returns the `predictions` for examples that are in no dataset, and so have no ids."""
        for outputs in self.runner.run_examples(examples, schema):
            for prediction in self.predictions(outputs):
                prediction.pop("example_id", None)
                yield prediction

    def run_examples(self, examples: Sequence[Example], schema: Schema) -> Iterator[Outputs]:
        """Yields the model's outputs for each example, which is given as unpadded lists."""
        listed = ListedExamples(flatten(examples, schema), schema, range(len(examples)))
        for outputs in self.runner.run_examples(listed, schema):
            for row in zip(*outputs.values(), strict=True):
                yield dict(zip(outputs, row, strict=True))

    def write_splits(
        self, job: PredictJob, dataset: Dataset, splits: Sequence[Split]
    ) -> dict[str, int]:
        """Writes the predictions for a dataset, and returns their number in each file."""
        names = {
            split.name: [
                PREDICTIONS if len(splits) == 1 else f"predictions_{split.name}.jsonl",
                *self.extra_files(dataset, split),
            ]
            for split in splits
        }
        job.require_free(name for of_split in names.values() for name in of_split)
        for split in splits:
            with job.writing(names[split.name]) as (lines, *others):
                batches = map(self.predictions, self.runner.run(dataset, split))
                predictions = itertools.chain.from_iterable(batches)
                for prediction in self.write_extra_files(predictions, others, dataset):
                    lines.write(json_line(prediction))
        return {job.path(name): split.examples for split in splits for name in names[split.name]}

    def extra_files(self, dataset: Dataset, split: Split) -> list[str]:
        """Returns the names of the files that a split gets besides its JSON Lines."""
        return []

    def write_extra_files(
        self, predictions: Iterator[Prediction], streams: Sequence[BinaryIO], dataset: Dataset
    ) -> Iterator[Prediction]:
        """Passes the predictions on, and writes the `extra_files` as they go by."""
        return predictions

    def write_files(self, job: PredictJob) -> dict[str, int]:
        """Writes a line for each input of the raw files. An unreadable one has an `error`."""
        job.require_free([PREDICTIONS])
        sources = [self.open_file(file, job.config) for file in job.raw_files()]
        return write_rows(job, (row for source in sources for row in self._of_file(source)))

    def open_file(self, file: InputFile, config: PredictConfig) -> ChunkedFile[Any]:
        """By default, a raw file has an instance on each line, as JSON."""
        return JsonLinesFile.open(file)

    def predict_chunk(
        self, parsed: Any
    ) -> tuple[Iterable[tuple[int, Prediction]], list[LineIssue]]:
        """Returns a chunk's predictions with their lines, and the inputs that were unreadable."""
        form, instances, dropped = self.instance_format, {}, list(parsed.dropped)
        for line, source in parsed.inputs:
            try:
                known = {key: value for key, value in source.items() if key in form.keys}
                instances[line] = self.parse_instance(form.check(known))
            except BadInput as fault:
                dropped.append(LineIssue(fault.reason or "bad_instance", line, fault.detail))
        predictions = self.predict(list(instances.values())) if instances else ()
        return zip(instances, predictions, strict=True), dropped

    def _of_file(self, source: ChunkedFile[Any]) -> Iterator[Prediction]:
        for parsed in parsed_chunks(source):
            yield from in_line_order(source.file.name, *self.predict_chunk(parsed))
