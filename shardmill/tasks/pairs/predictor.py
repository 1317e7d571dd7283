"""The embedding of each text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.config.inference import RawPredictionConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import BadInput, ShardmillError, quoted, quoted_list
from shardmill.features.decoding import texts_in
from shardmill.features.layout import base_schema
from shardmill.features.text_pairs import TextPairExamples, TextPairs
from shardmill.files.inputs import InputFile
from shardmill.prediction.instances import InstanceFormat
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.prediction.text_rows import open_text_rows
from shardmill.readers.tabular.columns import A
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tasks.pairs.model import EmbeddingModel
from shardmill.tasks.pairs.prompts import prompts_by_role
from shardmill.tokenization.batches import Texts
from shardmill.training.logits import Values

_SORTED_AT_ONCE = 1024


class EmbeddingPredictor(Predictor[EmbeddingModel, str]):
    """An instance is a text with its prompt."""

    embeds = reads_unlabelled_text = True

    @property
    def instance_format(self) -> InstanceFormat:
        return InstanceFormat(("text",), {"text": "Where did it rain?"}, ("prompt_name",))

    @property
    def example_prediction(self) -> Prediction:
        return {"embedding": np.zeros(1, np.float32)}

    def parse_instance(self, instance: dict[str, Any]) -> str:
        return self._prompt(instance["prompt_name"]) + str(instance["text"])

    def predict(self, instances: Sequence[str]) -> Iterator[Prediction]:
        """Texts of similar length share a batch, so that little of it is padding."""
        for start in range(0, len(instances), _SORTED_AT_ONCE):
            texts = [text.strip() for text in instances[start : start + _SORTED_AT_ONCE]]
            order = np.argsort(list(map(len, texts)), kind="stable")
            pairs, _ = TextPairs.tokenize(
                Texts.of(texts).select(order), None, self.tokenizer, self.length
            )
            examples = TextPairExamples(pairs, self.length, self.tokenizer)
            batches = self.runner.run_examples(examples, base_schema(self.length))
            vectors = np.concatenate([batch["embedding"] for batch in batches])
            tokens = pairs.sizes[:, 0] + self.tokenizer.template.single_size
            for place in np.argsort(order):
                yield {"embedding": _listed(vectors[place]), "tokens": int(tokens[place])}

    def split_predictions(self, dataset: Dataset, split: Split) -> Iterator[Prediction]:
        for outputs in self.runner.run(dataset, split):
            for row, vectors in enumerate(outputs["embedding"]):
                query, positive = (
                    texts_in(outputs, (row, n), self.tokenizer)["text"] for n in (0, 1)
                )
                own = {
                    "example_id": int(outputs["example_id"][row]),
                    "query": query,
                    "positive": positive,
                }
                yield own | {
                    "embedding": _listed(vectors[0]),
                    "positive_embedding": _listed(vectors[1]),
                }

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> RowFile:
        try:
            self._prompt("")
        except BadInput as fault:
            raise ShardmillError(f"--prompt_name is wrong: {fault.detail}.") from None
        return open_text_rows(file, config, self.model.spec)

    def predict_chunk(self, parsed: Rows) -> Iterable[tuple[int, Prediction]]:
        prompt = self._prompt("")
        predictions = self.predict([prompt + text for text in parsed.values(A)])
        return zip(parsed.lines.tolist(), predictions, strict=True)

    def examples_of(self, parsed: Rows) -> TextPairExamples:
        prompt = self._prompt("")
        texts = Texts.of((prompt + text).strip() for text in parsed.values(A))
        pairs, _ = TextPairs.tokenize(texts, None, self.tokenizer, self.length)
        return TextPairExamples(pairs, self.length, self.tokenizer)

    def _prompt(self, name: str) -> str:
        params = self.model.params
        prompts = prompts_by_role(vars(params)) | params.prompts
        if (name := name or params.default_prompt_name or "") and name not in prompts:
            raise BadInput(
                "", f"the model has no prompt {quoted(name)}, only {quoted_list(prompts)}"
            )
        return prompts.get(name, "")


def _listed(vector: Values) -> list[float]:
    """More digits than these would only spell out the rounding of float32."""
    return list(vector.astype(np.float64).round(8).tolist())
