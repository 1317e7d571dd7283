"""Answers questions about a context."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from shardmill.config.inference import RawPredictionConfig
from shardmill.files.inputs import InputFile
from shardmill.prediction.instances import require_question
from shardmill.prediction.predictor import Prediction
from shardmill.prediction.span_predictor import SpanPredictor
from shardmill.readers.chunks import Inputs
from shardmill.tasks.squad import answers
from shardmill.tasks.squad.examples import Question, SquadConverter
from shardmill.tasks.squad.model import SquadModel
from shardmill.tasks.squad.reader import SquadFile
from shardmill.training.span_model import QuestionWindows
from shardmill.training.spans import Entry, Window


class SquadPredictor(SpanPredictor[SquadModel, Question]):
    answer_files = answers.FILES

    def converter(self) -> SquadConverter:
        return SquadConverter(self.window_shape)

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> SquadFile:
        return SquadFile.open(file)

    def parse_instance(self, instance: dict[str, Any]) -> Question:
        return Question("", 0, require_question(instance), instance["context"], None, None)

    def predict(self, instances: Sequence[Question]) -> Iterator[Prediction]:
        return (
            self._answer(*found, self.model.abstains) for found in self.run_questions(instances)
        )

    def split_row(
        self, entry: Entry, windows: Sequence[Window], negatives: bool | None
    ) -> Prediction:
        made = self._answer(entry, windows, self.model.abstains if negatives is None else negatives)
        return {
            "id": entry["id"],
            "question": entry["question"],
            **made,
            "true_answers": entry["answers"],
        }

    def _answer(self, entry: Entry, windows: Sequence[Window], abstains: bool) -> Prediction:
        found = answers.best_answers(entry, windows, self.model.search)
        best = answers.final_answer(found, self.model.threshold if abstains else None)
        start = best["answer_start"] if best["text"] else None
        end = None if start is None else start + len(best["text"])
        probability = round(best["probability"], 6)
        return {"answer": best["text"], "start": start, "end": end, "probability": probability}

    def predict_chunk(self, parsed: Inputs[Question]) -> Iterator[tuple[int, Prediction]]:
        for question, made in zip(parsed.inputs, self.predict(parsed.inputs), strict=True):
            yield question.line, {"question_id": question.id, **made}

    def write_answers(
        self, questions: QuestionWindows, streams: Sequence[BinaryIO], negatives: bool | None
    ) -> int:

        model = self.model
        found = (answers.best_answers(entry, windows, model.search) for entry, windows in questions)
        abstains = model.abstains if negatives is None else negatives
        return answers.write(found, model.threshold if abstains else None, streams)
