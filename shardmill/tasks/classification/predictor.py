"""A label or a score for each text, pair of texts or row of a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from shardmill.config.inference import RawPredictionConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.evaluation.metrics import Values
from shardmill.features.decoding import texts_in
from shardmill.features.layout import base_schema
from shardmill.features.text_pairs import TextPairExamples, TextPairs
from shardmill.files.inputs import InputFile
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.prediction.text_rows import open_text_rows
from shardmill.readers.tabular.columns import A, B
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tasks.classification import glue_submission
from shardmill.tasks.classification.metrics import label_places
from shardmill.tasks.classification.model import SequenceModel
from shardmill.tokenization.batches import Texts
from shardmill.training.logits import label_and_probabilities
from shardmill.training.model_inputs import POSITION
from shardmill.training.task_model import Outputs


class RowPredictor(Predictor[SequenceModel, Mapping[str, str]]):
    reads_unlabelled_text = True

    @property
    def example_prediction(self) -> Prediction:
        return {"label": ""} if self.model.spec.labels else {"score": 0.0}

    def predict(self, instances: Sequence[Mapping[str, str]]) -> Iterator[Prediction]:
        keys = ("text", "text_pair")
        texts = (Texts.of(one.get(key, "") for one in instances) for key in keys)
        return self.predict_examples(self._examples(*texts), base_schema(self.length))

    def predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        """Adopted records have no `example_id`, and go by their number."""
        ids = outputs.get("example_id", outputs[POSITION]).tolist()
        for example_id, logits in zip(ids, outputs["logits"], strict=True):
            yield {"example_id": example_id, **self._of_logits(logits)}

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        labels = dataset.manifest["labels"]
        if labels and split.labelled:
            labels = [
                (self.model.spec.labels or ())[n] for n in label_places(labels, self.model.spec)
            ]
        for outputs in self.runner.run(dataset, split):
            for row, prediction in enumerate(self.predictions(outputs)):
                if split.labelled:
                    prediction |= self._truth(outputs[self.model.other_features[0]][row], labels)
                    prediction |= texts_in(outputs, row, self.tokenizer)
                yield prediction

    def _of_logits(self, logits: Values) -> Prediction:
        labels = self.model.spec.labels
        return (
            label_and_probabilities(logits, labels) if labels else {"score": float(str(logits[0]))}
        )

    def _truth(self, target: Any, labels: Sequence[str] | None) -> Prediction:
        return {"true_label": labels[target]} if labels else {"true_score": float(str(target))}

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

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> RowFile:
        return open_text_rows(file, config, self.model.spec)

    def predict_chunk(self, parsed: Rows) -> Iterable[tuple[int, Prediction]]:
        predictions = self.predict_examples(self.examples_of(parsed), base_schema(self.length))
        return zip(parsed.lines.tolist(), predictions, strict=True)

    def examples_of(self, parsed: Rows) -> TextPairExamples:
        return self._examples(parsed.columns[A], parsed.columns.get(B))

    def _examples(self, first: Texts, second: Texts | None) -> TextPairExamples:
        pairs, _ = TextPairs.tokenize(first, second, self.tokenizer, self.length)
        return TextPairExamples(pairs, self.length, self.tokenizer)
