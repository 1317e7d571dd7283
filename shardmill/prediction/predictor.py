"""What `predict`, `serve` and `load_model` need from a task."""

import abc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, ClassVar, Generic, TypeVar, cast

from shardmill.config.inference import RawPredictionConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import BadInput, ShardmillError
from shardmill.features.listed_examples import Example, ListedExamples, flatten
from shardmill.features.schema import Examples, Schema
from shardmill.files.inputs import InputFile
from shardmill.prediction.formats import write_predictions
from shardmill.prediction.instances import BadInstance, InstanceFormat, text_format
from shardmill.prediction.job import PredictJob
from shardmill.prediction.output import RowCounts, in_line_order, write_rows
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

    embeds: ClassVar[bool] = False
    """Whether a prediction has an `embedding` and its `tokens`, for `/v1/embeddings`."""
    reads_unlabelled_text: ClassVar[bool] = False
    """Whether it has `examples_of`, for `distill --unlabelled_file`."""

    def __init__(
        self, model: Model, runner: ModelRunner, tokenizer: Tokenizer, length: int
    ) -> None:
        self.model, self.runner, self.tokenizer, self.length = model, runner, tokenizer, length

    @property
    def instance_format(self) -> InstanceFormat:
        return text_format(self.model.spec)

    @property
    def example_prediction(self) -> Prediction:
        """Shows Parquet the types of the values that may be empty, or should be narrow."""
        return {}

    def parse_instance(self, instance: dict[str, Any]) -> Instance:
        """Takes an instance whose keys are checked. It raises `BadInput` to refuse one."""
        return cast(Instance, instance)

    def read_instances(self, given: Any) -> list[Instance]:
        form = self.instance_format
        if not isinstance(given, list):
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
                job.file_name() if len(splits) == 1 else job.file_name(f"predictions_{split.name}"),
                *self.extra_files(dataset, split),
            ]
            for split in splits
        }
        job.require_free(name for of_split in names.values() for name in of_split)
        written: dict[str, int] = {}
        for split in splits:
            with job.writing(names[split.name]) as (stream, *others):
                made = self.write_extra_files(
                    self.split_predictions(dataset, split), others, dataset
                )
                rows = (counts := RowCounts()).counting(made)
                write_predictions(rows, stream, job.config.output_format, self.example_prediction)
            written |= dict.fromkeys(map(job.path, names[split.name]), counts.predictions)
        return written

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        return itertools.chain.from_iterable(map(self.predictions, self.runner.run(dataset, split)))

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
        job.require_free([job.file_name()])
        sources = [self.open_source(file, job.config) for file in job.raw_files()]
        rows = (
            row
            for one in sources
            for chunk in parsed_chunks(one)
            for row in self.rows_of(one, chunk)
        )
        return write_rows(job, rows, self.example_prediction)

    def open_source(self, file: InputFile, config: RawPredictionConfig) -> ChunkedFile[Any]:
        source = self.open_file(file, config)
        return source.keeping(config.kept_columns) if config.kept_columns else source

    def rows_of(self, source: ChunkedFile[Any], parsed: Any) -> Iterator[Prediction]:
        made, name = self.predict_chunk(parsed), source.file.name
        return in_line_order(name, made, parsed.dropped, parsed.kept, self.example_prediction)

    def unlabelled_examples(
        self, source: ChunkedFile[Any]
    ) -> Iterator[tuple[Examples, Sequence[LineIssue]]]:
        """Yields each chunk's examples, and its lines that cannot be read."""
        return ((self.examples_of(parsed), parsed.dropped) for parsed in parsed_chunks(source))

    def examples_of(self, parsed: Any) -> Examples:
        """Returns the examples that the model would read to predict for a chunk."""
        raise NotImplementedError

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> ChunkedFile[Any]:
        """By default, a raw file has an instance on each line, as JSON."""
        return JsonLinesFile.open(file)

    def predict_chunk(self, parsed: Any) -> Iterable[tuple[int, Prediction]]:
        """Returns the line and the prediction of each of a chunk's inputs, in their order."""
        form, instances, errors = self.instance_format, [], {}
        for number, (_, source) in enumerate(parsed.inputs):
            try:
                known = {key: value for key, value in source.items() if key in form.keys}
                instances.append(self.parse_instance(form.check(known)))
            except BadInput as fault:
                errors[number] = {"error": f"{fault.reason or 'bad_instance'}: {fault.detail}"}
        made = self.predict(instances) if instances else iter(())
        return ((line, errors.get(n) or next(made)) for n, (line, _) in enumerate(parsed.inputs))
