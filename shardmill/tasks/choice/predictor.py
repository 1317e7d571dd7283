"""Chooses one of each question's options."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.config.inference import RawPredictionConfig
from shardmill.config.settings import items_of
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import BadInput, ShardmillError
from shardmill.features.decoding import texts_in
from shardmill.features.sequence_groups import SequenceGroups, group_schema
from shardmill.files.inputs import InputFile
from shardmill.prediction.instances import InstanceFormat, as_list, require_text
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.readers.chunks import Inputs
from shardmill.tasks.choice.config import MAX_CHOICES
from shardmill.tasks.choice.examples import Question, tokenize_questions
from shardmill.tasks.choice.model import COLUMN_SETTINGS, ChoiceModel, log_probabilities
from shardmill.tasks.choice.reader import ChoiceFile
from shardmill.training.sequence_groups import PRESENT
from shardmill.training.task_model import Outputs


class ChoicePredictor(Predictor[ChoiceModel, Question]):
    @property
    def instance_format(self) -> InstanceFormat:
        example = {
            "context": "It rained all night.",
            "question": "",
            "choices": ["The road is wet.", "The road is dry."],
        }
        schema = {
            "type": "array",
            "items": {"type": "string"},
            "minItems": 2,
            "maxItems": MAX_CHOICES,
        }
        return InstanceFormat(("context", "choices"), example, ("question",), {"choices": schema})

    def parse_instance(self, instance: dict[str, Any]) -> Question:
        listed = as_list(instance["choices"])
        if not (isinstance(listed, list) and 2 <= len(listed) <= MAX_CHOICES):
            raise BadInput("", f"its choices must be a list of 2 to {MAX_CHOICES} texts")
        choices = [require_text("choice", one) for one in listed]
        return Question(0, instance["context"], instance["question"], choices)

    def predict(self, instances: Sequence[Question]) -> Iterator[Prediction]:
        pairs, sizes, _ = tokenize_questions(instances, self.tokenizer, self.length)
        schema = group_schema(int(sizes.max(initial=0)), self.length)
        examples = SequenceGroups(pairs, sizes, range(len(sizes)), schema[0].shape, self.tokenizer)
        for question, made in zip(instances, self.predict_examples(examples, schema), strict=True):
            yield {"label": made["label"], "choice": question.choices[made["label"]]} | made

    def predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        for logs, present in zip(log_probabilities(outputs), outputs[PRESENT], strict=True):
            chances = np.exp(logs[present]).round(6).tolist()
            yield {"label": int(logs.argmax()), "probabilities": chances}

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        for outputs in self.runner.run(dataset, split):
            for row, made in enumerate(self.predictions(outputs)):
                own = {"example_id": int(outputs["example_id"][row]), **made}
                yield own | (self._truth(outputs, row) if split.labelled else {})

    def _truth(self, outputs: Outputs, row: int) -> Prediction:
        places = np.flatnonzero(outputs[PRESENT][row])
        texts = [texts_in(outputs, (row, place), self.tokenizer) for place in places]
        choices = [one.get("text_pair", "") for one in texts]
        true = int(outputs["label_ids"][row])
        return {"true_label": true, "context": texts[0]["text"], "choices": choices}

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> ChoiceFile:
        """Takes the columns that training was given or, failing that, the usual ones."""
        trained = self.model.read_with(self.model.spec)
        contexts, choices = (items_of(trained.get(n)) for n in COLUMN_SETTINGS)
        try:
            return ChoiceFile.open(file, contexts, choices, None, needs_label=False)
        except ShardmillError:
            return ChoiceFile.open(file, (), (), None, needs_label=False)

    def predict_chunk(self, parsed: Inputs[Question]) -> Iterable[tuple[int, Prediction]]:
        return zip((one.line for one in parsed.inputs), self.predict(parsed.inputs), strict=True)
