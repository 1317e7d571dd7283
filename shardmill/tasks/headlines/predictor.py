"""Writes a headline for each story."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.config.inference import RawPredictionConfig
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import BadInput
from shardmill.files.inputs import InputFile
from shardmill.prediction.instances import InstanceFormat, require_text
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.readers.chunks import Inputs
from shardmill.tasks.headlines.examples import HeadlineExamples, Story, StoryShape, tokenize_stories
from shardmill.tasks.headlines.metrics import decode_headline
from shardmill.tasks.headlines.model import HeadlineModel
from shardmill.tasks.headlines.reader import StoryFile
from shardmill.training.task_model import Outputs

_TEXT = {"type": "string"}


class HeadlinePredictor(Predictor[HeadlineModel, Story]):
    @property
    def instance_format(self) -> InstanceFormat:
        return InstanceFormat(
            ("articles",),
            {"articles": "Heavy rain flooded the streets of Oslo on Monday, the police said."},
            json_schemas={"articles": {"oneOf": [_TEXT, {"type": "array", "items": _TEXT}]}},
            aliases={"text": "articles"},
        )

    def parse_instance(self, instance: dict[str, Any]) -> Story:
        given = instance["articles"]
        listed = given if isinstance(given, list | tuple) else [given]
        if not (articles := [text for text in listed if require_text("article", text).strip()]):
            raise BadInput("", "it has no article with text")
        return Story(0, "", articles)

    def predict(self, instances: Sequence[Story]) -> Iterator[Prediction]:
        model, count = self.model, len(instances)
        shape = StoryShape(model.params.len_title, self.length, model.encoder_inputs(model.spec))
        arrays, _ = tokenize_stories(instances, shape, self.tokenizer)
        no_ids = np.zeros(count, np.int64)
        examples = HeadlineExamples(arrays, no_ids, range(count), shape, self.tokenizer)
        return self.predict_examples(examples, shape.schema())

    def predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        rows = zip(outputs["example_id"].tolist(), outputs["headline_ids"].tolist(), strict=True)
        return (
            {"example_id": n, "headline": decode_headline(ids, self.tokenizer)} for n, ids in rows
        )

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        """A labelled split adds the `true_headline`, and the start of the first article."""
        names = {"true_headline": "text_snippet_a", "text": "text_snippet_b"}
        snippets = (
            dict(zip(names, (one.decode(errors="replace") for one in row), strict=True))
            for batch in SplitRecords(split).batches(256)
            for row in zip(*(batch[name].flat for name in names.values()), strict=True)
        )
        for made in super().split_predictions(dataset, split):
            yield made | (next(snippets) if split.labelled else {})

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> StoryFile:
        return StoryFile.open(file)

    def predict_chunk(self, parsed: Inputs[Story]) -> Iterable[tuple[int, Prediction]]:
        stories = [story.without_leaks() for story in parsed.inputs]
        written = self.predict([story for story in stories if story.articles])
        return [(s.line, next(written) if s.articles else _without_text(s)) for s in stories]


def _without_text(story: Story) -> dict[str, Any]:
    way = "; join its URLs with prepare_headlines" * bool(story.urls)
    return {"error": f"no_article: it has no text{way}"}
