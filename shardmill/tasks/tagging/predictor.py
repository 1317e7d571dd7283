"""Finds the entities of each text, with their places in it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.config.inference import RawPredictionConfig
from shardmill.config.rows import RawRowOptions
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.files.inputs import InputFile
from shardmill.jit import Bools, Ints
from shardmill.prediction.instances import InstanceFormat
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.prediction.text_rows import open_text_rows
from shardmill.readers.chunks import ChunkedFile, Inputs
from shardmill.readers.tabular.columns import A
from shardmill.readers.tabular.rows import Rows
from shardmill.tasks.tagging.examples import TaggingExamples, Windows, tagging_schema
from shardmill.tasks.tagging.model import TaggingModel, by_sentence
from shardmill.tasks.tagging.reader import open_sentences
from shardmill.tasks.tagging.sentences import Sentence
from shardmill.tasks.tagging.tags import OUTSIDE, entities_in
from shardmill.tasks.tagging.tokens import TaggedTokens
from shardmill.training.logits import Values, log_softmax
from shardmill.training.model_inputs import POSITION


class TaggingPredictor(Predictor[TaggingModel, Sentence]):
    reads_unlabelled_text = True

    @property
    def instance_format(self) -> InstanceFormat:
        return InstanceFormat(("text",), {"text": "Ada Lovelace lived in London."})

    @property
    def example_prediction(self) -> Prediction:
        return {"entities": [{"start": 0, "end": 0, "label": "", "score": 0.0, "text": ""}]}

    def parse_instance(self, instance: dict[str, Any]) -> Sentence:
        return Sentence(0, instance["text"])

    def predict(self, instances: Sequence[Sentence]) -> Iterator[Prediction]:
        """A sentence that came as words also gets its `text`, and the `tags` of those words."""
        tokens, windows, examples = self._cut(instances)
        best, chances = self._best_tags(tokens, windows, examples)
        for sentence, bounds in zip(instances, itertools.pairwise(tokens.bounds), strict=True):
            own = slice(*bounds)
            offsets, words = tokens.offsets[own], tokens.words[own]
            if self.model.aggregation_strategy == "simple" and not sentence.has_words:
                words = offsets[:, 1] > offsets[:, 0]
            tags = [self.model.labels[number] for number in best[own][words].tolist()]
            found = list(
                self._entities(sentence.text, tags, chances[own][words], _spans_of(offsets, words))
            )
            yield {"entities": found} | (
                {"text": sentence.text, "tags": tags} if sentence.has_words else {}
            )

    def _cut(self, sentences: Sequence[Sentence]) -> tuple[TaggedTokens, Windows, TaggingExamples]:
        tokens, names, _, _ = TaggedTokens.of(sentences, self.tokenizer)
        template, no_labels = self.tokenizer.template, np.zeros(len(names), np.int64)
        stride = self.model.read_with(self.model.spec).get("stride")
        windows = Windows.cut(tokens.bounds, self.length, stride, template)
        rows = range(len(windows.starts))
        examples = TaggingExamples(tokens, windows, rows, self.length, template, no_labels)
        return tokens, windows, examples

    def _best_tags(
        self, tokens: TaggedTokens, windows: Windows, examples: TaggingExamples
    ) -> tuple[Ints, Values]:
        """Returns each token's likeliest tag and its probability. One more entry is for padding."""
        best, chances = np.zeros(len(tokens.ids) + 1, np.int64), np.zeros(len(tokens.ids) + 1)
        for outputs in self.runner.run_examples(examples, tagging_schema(self.length)):
            rows = slice(outputs[POSITION][0], outputs[POSITION][-1] + 1)
            places = windows.tokens_of(rows, self.length, self.tokenizer.template)
            logs = log_softmax(outputs["logits"][places >= 0])
            best[places[places >= 0]] = logs.argmax(axis=1)
            chances[places[places >= 0]] = np.exp(logs.max(axis=1))
        return best, chances

    def _entities(
        self, text: str, tags: Sequence[str], chances: Values, spans: Ints
    ) -> Iterator[Prediction]:
        for label, first, stop in entities_in(tags, OUTSIDE in self.model.labels):
            start = int(spans[first, 0])
            end = int(spans[stop - 1, 1])
            score = chances[first:stop].mean()
            yield {
                "start": start,
                "end": end,
                "label": label,
                "score": round(float(score), 6),
                "text": text[start:end],
            }

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        """The records have no offsets, so this spells the `words` from their ids."""
        labels, specials = dataset.manifest["labels"], self.tokenizer.template.special_ids
        for sentence in by_sentence(self.runner.run(dataset, split)):
            places, ids = np.flatnonzero(sentence["word_mask"]), sentence["input_ids"].tolist()
            pieces = (ids[a:b] for a, b in itertools.pairwise([*places, len(ids)]))
            words = (
                itertools.takewhile(lambda token: token not in specials, own) for own in pieces
            )
            true = (
                {"true_tags": [labels[n] for n in sentence["label_ids"][places]]}
                if split.labelled
                else {}
            )
            yield {
                "example_id": int(sentence["example_id"]),
                "words": [self.tokenizer.decode(own).strip() for own in words],
                "tags": [self.model.labels[n] for n in sentence["logits"][places].argmax(axis=1)],
                **true,
            }

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> ChunkedFile[Any]:
        """A file has a column of text or, failing that, is in one of the forms of training."""
        spec = self.model.spec
        try:
            return open_text_rows(file, config, spec)
        except ShardmillError as error:
            if RawRowOptions.of(config).text_columns:
                raise
            try:
                return open_sentences(
                    file, self.model.read_with(spec).get("token_column"), None, needs_tags=False
                )
            except ShardmillError:
                raise error from None

    def predict_chunk(self, parsed: Rows | Inputs[Sentence]) -> Iterable[tuple[int, Prediction]]:
        sentences = _sentences_in(parsed)
        return zip((one.line for one in sentences), self.predict(sentences), strict=True)

    def examples_of(self, parsed: Rows | Inputs[Sentence]) -> TaggingExamples:
        return self._cut(_sentences_in(parsed))[2]


def _sentences_in(parsed: Rows | Inputs[Sentence]) -> list[Sentence]:
    if isinstance(parsed, Rows):
        return list(map(Sentence, parsed.lines.tolist(), parsed.values(A)))
    return [one if one.has_words else Sentence(one.line, one.text) for one in parsed.inputs]


def _spans_of(offsets: Ints, words: Bools) -> Ints:
    """A word reaches to the last token with a character before the next word's first token."""
    ends = np.maximum.accumulate(offsets[:, 1] * ((offsets[:, 1] > offsets[:, 0]) | words))
    firsts = np.flatnonzero(words)
    return np.stack([offsets[firsts, 0], ends[np.append(firsts, len(words))[1:] - 1]], axis=1)
