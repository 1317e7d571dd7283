"""A label or a score for each text, pair of texts or row of a file."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO

import numpy as np

from shardmill.config.inference import PredictConfig
from shardmill.config.settings import items_of
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, quoted_list
from shardmill.features.text_pairs import TextPairs
from shardmill.files.inputs import InputFile
from shardmill.models.spec import ModelSpec
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.readers.chunks import LineIssue
from shardmill.readers.tabular.columns import A, B, ColumnRequest
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tasks.classification import glue_submission
from shardmill.tasks.classification.config import RawRowOptions
from shardmill.tasks.classification.examples import ClassificationExamples, classification_schema
from shardmill.tasks.classification.model import ClassificationModel, RegressionModel
from shardmill.tokenization.batches import Texts
from shardmill.training.logits import label_and_probabilities
from shardmill.training.model_inputs import POSITION
from shardmill.training.task_model import Outputs

_log = logging.getLogger(__name__)


class RowPredictor(Predictor[ClassificationModel | RegressionModel, Mapping[str, str]]):
    def predict(self, instances: Sequence[Mapping[str, str]]) -> Iterator[Prediction]:
        first, second = (Texts.of(one[key] for one in instances) for key in ("text", "text_pair"))
        return self._predict_texts(first, second)

    def predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        """Adopted records have no `example_id`, and go by their number."""
        ids, labels = outputs.get("example_id", outputs[POSITION]).tolist(), self.model.spec.labels
        for example_id, logits in zip(ids, outputs["logits"], strict=True):
            if labels:
                yield {"example_id": example_id, **label_and_probabilities(logits, labels)}
            else:
                yield {"example_id": example_id, "score": float(str(logits[0]))}

    def extra_files(self, dataset: Dataset, split: Split) -> list[str]:
        name = glue_submission.submission_name(dataset.manifest, split.name)
        return [name] if name else []

    def write_extra_files(
        self, predictions: Iterator[Prediction], streams: Sequence[BinaryIO], dataset: Dataset
    ) -> Iterator[Prediction]:
        if not streams:
            yield from predictions
            return
        line_of = glue_submission.submission_lines(dataset.manifest, self.model.spec)
        streams[0].write(glue_submission.HEADER.encode())
        for prediction in predictions:
            yield prediction
            streams[0].write(line_of(prediction).encode())

    def open_file(self, file: InputFile, config: PredictConfig) -> RowFile:
        source = _open(file, RawRowOptions.of(config), self.model.spec)
        texts = quoted_list([source.names[role] for role in (A, B) if role in source.names])
        _log.info("%s: %s; text from %s", source.file.name, source.form, texts)
        return source

    def predict_chunk(
        self, parsed: Rows
    ) -> tuple[Iterable[tuple[int, Prediction]], list[LineIssue]]:
        predictions = self._predict_texts(parsed.columns[A], parsed.columns.get(B))
        return zip(parsed.lines.tolist(), predictions, strict=True), parsed.dropped

    def _predict_texts(self, first: Texts, second: Texts | None) -> Iterator[Prediction]:
        pairs, _ = TextPairs.tokenize(first, second, self.tokenizer, self.length)
        zeros = np.zeros(len(first), np.int64)
        examples = ClassificationExamples(pairs, zeros, zeros, self.length, self.tokenizer)
        return self.predict_examples(examples, classification_schema(self.length, regression=False))


def _open(file: InputFile, options: RawRowOptions, spec: ModelSpec) -> RowFile:
    """Finds the columns that the model was trained to read."""

    def with_columns(columns: tuple[str, ...]) -> RowFile:
        known = {"has_header": options.has_header, "likely_names": spec.text_columns or ()}
        wanted = ColumnRequest.by_flags(columns, None, labelled=False, **known)
        return open_rows(file, wanted)

    # Numbers from training counted a label column, which may now be gone.
    trained = () if all(map(str.isdecimal, spec.text_columns or ())) else spec.text_columns
    try:
        source = with_columns(items_of(options.text_columns or trained))
    except ShardmillError:
        if options.text_columns or not trained:
            raise
        source = with_columns(())
    if spec.num_texts not in (None, len(source.names)):
        raise ShardmillError(
            f"The model takes {spec.num_texts} texts, but {file.path} would give it "
            f"{quoted_list(source.names.values())}. Pass as many --text_columns."
        )
    return source
