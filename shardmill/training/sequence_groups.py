"""What the tasks share whose examples have a row of tokens for each of several texts."""

from collections.abc import Callable, Iterator

import numpy as np
from keras import ops

from shardmill.dataset.manifest import Manifest
from shardmill.models import dropout
from shardmill.models.config import EncoderConfig
from shardmill.models.kernels import Tensor
from shardmill.models.spec import ModelSpec
from shardmill.training.model_inputs import POSITION
from shardmill.training.task_model import Features, Outputs, TaskModel

PRESENT = "present"
"""An output that marks the rows that hold a text: [examples, sequences]."""


class SequenceGroupModel(TaskModel):
    """Its `outputs` take plain sequences, and `infer` gives them the examples' second axis."""

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        first = next(iter(manifest["splits"].values()))
        sequences, _ = first["features"]["input_ids"]["shape"]
        return super().spec_for(manifest, encoder).with_params(num_sequences=sequences)

    @classmethod
    def encoder_inputs(cls, spec: ModelSpec) -> int:
        return int(spec.task_params.get("num_sequences", 1))

    def of_each(
        self,
        function: Callable[[Features, Tensor | None], Tensor],
        features: Features,
        seed: Tensor | None,
    ) -> Tensor:
        """Applies a function of plain sequences, and returns [examples, sequences, ...]."""
        examples, count, length = ops.shape(features["input_mask"])
        flat = {name: ops.reshape(features[name], (-1, length)) for name in self.encoded_features}
        first = ops.cast(ops.arange(length) == 0, flat["input_mask"].dtype)
        flat["input_mask"] = ops.maximum(flat["input_mask"], first)  # No row may be all padding.
        rows = function(flat, dropout.split(seed, count))
        return ops.reshape(rows, (examples, count, *rows.shape[1:]))

    def infer(
        self, batches: Iterator[Outputs], outputs_of: Callable[[Outputs], Outputs]
    ) -> Iterator[Outputs]:
        """Runs only the rows that hold a text, from the shortest to the longest."""
        for batch in batches:
            if batch["input_mask"].ndim == 2:
                yield outputs_of(batch)
                continue
            lengths = batch["input_mask"].sum(axis=2)
            order = np.argsort(lengths, axis=None, kind="stable")[np.count_nonzero(lengths == 0) :]
            places = np.unravel_index(order, lengths.shape)
            flat = {name: batch[name][places] for name in self.encoded_features}
            found = {**batch, PRESENT: lengths > 0}
            for name, rows in outputs_of(flat | {POSITION: order}).items():
                if name not in batch:
                    found[name] = np.zeros((*lengths.shape, *rows.shape[1:]), rows.dtype)
                    found[name][places] = rows
            yield found
