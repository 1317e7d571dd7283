"""The predictor of the tasks that find an answer's span in windows of a passage."""

import abc
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, ClassVar, TypeVar

from shardmill.config.windows import DOC_STRIDE, query_length_for
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.features.windows import WindowConverter, WindowExamples, WindowShape
from shardmill.prediction.instances import InstanceFormat
from shardmill.prediction.job import PredictJob
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.prediction.raw_files import parsed_chunks
from shardmill.readers.chunks import ChunkedFile
from shardmill.training.engines.base import NOT_FINITE
from shardmill.training.model_loading import require_decodable
from shardmill.training.span_model import QuestionWindows, SpanModel
from shardmill.training.spans import Entry, Window, by_question, is_finite

SpanModelType = TypeVar("SpanModelType", bound=SpanModel)
Question = TypeVar("Question")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _WindowParams:
    doc_stride: int = DOC_STRIDE
    max_query_length: int | None = None


class SpanPredictor(Predictor[SpanModelType, Question]):
    """It writes the task's official `answer_files` unless a flag asks for rows."""

    answer_files: ClassVar[tuple[str, ...]]

    @property
    def instance_format(self) -> InstanceFormat:
        example = {"question": "Where did it rain?", "context": "It rained in Oslo all week."}
        return InstanceFormat(("question", "context"), example)

    @property
    def window_shape(self) -> WindowShape:
        """Raw inputs are cut as in training, as far as that is known."""
        spec, length = self.model.spec, self.length
        trained = spec.params(_WindowParams)
        query_length = trained.max_query_length if length >= spec.max_seq_length else None
        return WindowShape(length, trained.doc_stride, query_length or query_length_for(length))

    @abc.abstractmethod
    def converter(self) -> WindowConverter[Any]: ...

    @abc.abstractmethod
    def write_answers(
        self, questions: QuestionWindows, streams: Sequence[BinaryIO], negatives: bool | None
    ) -> int:
        """Writes the `answer_files`, and returns their number of questions.

        `negatives` says whether the data has unanswerable questions, if that is known.
        """

    @abc.abstractmethod
    def split_row(
        self, entry: Entry, windows: Sequence[Window], negatives: bool | None
    ) -> Prediction:
        """Returns a question's prediction, with its text and any true answers."""

    def run_questions(self, inputs: Sequence[Any]) -> Iterator[tuple[Entry, list[Window]]]:
        converter = self.converter()
        cut = converter.cut(inputs, self.tokenizer, training=False)
        examples = WindowExamples(converter, cut.windows, self.tokenizer)
        return by_question(self.runner.run_examples(examples, converter.schema(False)), cut.entries)

    def write_splits(
        self, job: PredictJob, dataset: Dataset, splits: Sequence[Split]
    ) -> dict[str, int]:
        require_decodable(self.model, split := splits[0])
        if not job.is_plain:
            return super().write_splits(job, dataset, splits)
        negatives = dataset.manifest.get("version_2_with_negative")
        questions = by_question(self.runner.run(dataset, split), split.inputs())
        return self._write(job, questions, negatives if negatives or split.labelled else None)

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        negatives = dataset.manifest.get("version_2_with_negative")
        for entry, windows in by_question(self.runner.run(dataset, split), split.inputs()):
            yield self.split_row(entry, windows, negatives if negatives or split.labelled else None)

    def write_files(self, job: PredictJob) -> dict[str, int]:
        if not job.is_plain:
            return super().write_files(job)
        sources = [self.open_file(file, job.config) for file in job.raw_files()]
        return self._write(job, (one for source in sources for one in self._run_file(source)), None)

    def _run_file(self, source: ChunkedFile[Any]) -> Iterator[tuple[Entry, Sequence[Window]]]:
        unread, count = [], 0
        for read in parsed_chunks(source):
            unread += read.dropped
            count += len(read.inputs)
            yield from self.run_questions(read.inputs)
        if unread and not count:
            raise ShardmillError(
                f"{source.file.path} has no readable question. At line {unread[0].line}, "
                f"{unread[0].detail}."
            )
        if unread:
            _log.warning(
                f"{len(unread):,} of the inputs in {source.file.name} could not be read, and have "
                f"no answer. The first is at line {unread[0].line}: {unread[0].detail}."
            )

    def _write(
        self, job: PredictJob, questions: QuestionWindows, negatives: bool | None
    ) -> dict[str, int]:
        def finite() -> Iterator[tuple[Entry, Sequence[Window]]]:
            for entry, windows in questions:
                if not is_finite(windows):
                    raise ShardmillError(NOT_FINITE)
                yield entry, windows

        job.require_free(self.answer_files)
        with job.writing(self.answer_files) as streams:
            count = self.write_answers(finite(), streams, negatives)
        return dict.fromkeys(map(job.path, self.answer_files), count)
