"""Fills in each [MASK] of a text, or returns its embedding if it has none."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.errors import BadInput
from shardmill.prediction.instances import InstanceFormat
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.tasks.pretraining.config import SENTENCE_LABELS
from shardmill.tasks.pretraining.fill_mask import (
    MAX_MASKS,
    FillMaskExamples,
    fill_mask_schema,
    split_at_masks,
)
from shardmill.tasks.pretraining.model import PretrainingModel
from shardmill.tokenization.base import MASK
from shardmill.training.logits import label_and_probabilities
from shardmill.training.task_model import Outputs


class PretrainingPredictor(Predictor[PretrainingModel, tuple[str, str]]):
    @property
    def instance_format(self) -> InstanceFormat:
        example = {"text": "The capital of France is [MASK].", "text_pair": ""}
        return dataclasses.replace(super().instance_format, example=example)

    def parse_instance(self, instance: dict[str, Any]) -> tuple[str, str]:
        texts = instance["text"], instance["text_pair"]
        if self._count_masks(texts) > MAX_MASKS:
            raise BadInput("", f"it has more than {MAX_MASKS} of {MASK}")
        return texts

    def predict(self, instances: Sequence[tuple[str, str]]) -> Iterator[Prediction]:
        first, second = zip(*instances, strict=True)
        examples = FillMaskExamples(first, second, self.length, self.tokenizer)
        counts = map(self._count_masks, instances)
        for outputs in self.runner.run_examples(examples, fill_mask_schema(self.length)):
            for row, count in zip(range(len(outputs["embedding"])), counts, strict=False):
                yield self._filled_in({name: rows[row] for name, rows in outputs.items()}, count)

    def _filled_in(self, outputs: Outputs, count: int) -> Prediction:
        if not count:
            return {"embedding": [float(str(value)) for value in outputs["embedding"]]}
        if np.count_nonzero(outputs["masked_lm_positions"]) < count:
            return {"error": f"a {MASK} lies beyond the {self.length} tokens that are read"}
        ranked = (outputs[name][:count].tolist() for name in ("guesses", "chances"))
        masks = [
            [
                {"token": self.tokenizer.decode([token]).strip(), "probability": round(chance, 6)}
                for token, chance in zip(*pair, strict=True)
            ]
            for pair in zip(*ranked, strict=True)
        ]
        return {"masks": masks}

    def predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        def piece(token: int) -> str | None:
            return self.tokenizer.pieces[token] if token < self.tokenizer.vocab_size else None

        for row, weights in enumerate(outputs["masked_lm_weights"]):
            names = ("masked_lm_positions", "guesses", "masked_lm_ids")
            slots = zip(*(outputs[name][row, weights > 0].tolist() for name in names), strict=True)
            masked = [{"position": p, "piece": piece(g), "true": piece(t)} for p, g, t in slots]
            yield {"masked": masked, **self._sentence_predictions(outputs, row)}

    def _sentence_predictions(self, outputs: Outputs, row: int) -> Prediction:
        """A packed sequence has a list of them."""
        if not (names := SENTENCE_LABELS.get(self.model.spec.objective or "")):
            return {}
        real = outputs["sentence_weights"][row] > 0
        found = [
            label_and_probabilities(logits, names)
            for logits in outputs["sentence_logits"][row, real]
        ]
        return found[0] if len(real) == 1 else {"examples": found}

    def _count_masks(self, texts: Iterable[str]) -> int:
        return sum(len(split_at_masks(text, self.tokenizer)) - 1 for text in texts)
