"""What one run of `predict` works with, whatever the task."""

import contextlib
import dataclasses
import io
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from shardmill import files
from shardmill.config.training import PredictConfig
from shardmill.dataset.folder import DatasetFolder
from shardmill.dataset.ledger import Attempt
from shardmill.dataset.manifest import feature_entries
from shardmill.dataset.reading import Split
from shardmill.dataset.shards import Part, write_part
from shardmill.errors import ShardmillError
from shardmill.features.schema import Examples, Schema
from shardmill.files import InputFile
from shardmill.tokenization.base import Tokenizer
from shardmill.training.inference import Inference
from shardmill.training.model.spec import ModelSpec
from shardmill.training.models import require_positions
from shardmill.training.tasks.base import Outputs


@dataclasses.dataclass(frozen=True)
class Job:
    """Of several workers, only the `chief` writes."""

    config: PredictConfig
    tokenizer: Tokenizer
    inference: Inference
    chief: bool

    def path(self, name: str) -> str:
        return files.join(files.locate(self.config.output_dir), name)

    def require_free(self, names: Iterable[str]) -> None:
        taken = [name for name in names if files.exists(self.path(name))]
        if taken and not self.config.overwrite:
            raise ShardmillError(
                f"{self.path(taken[0])} exists. Choose another --output_dir, or pass --overwrite."
            )

    @contextlib.contextmanager
    def writing(self, names: Iterable[str]) -> Iterator[list[BinaryIO]]:
        with contextlib.ExitStack() as stack:
            yield [
                stack.enter_context(files.publishing(self.path(name))) if self.chief else _Nowhere()
                for name in names
            ]

    def raw_files(self) -> list[InputFile]:
        return files.describe(files.match(self.config.input_file or ()))

    def raw_length(self, spec: ModelSpec) -> int:
        length = self.config.max_seq_length or spec.max_seq_length
        require_positions(length, spec.encoder)
        return length

    def outputs_for(self, examples: Examples, schema: Schema) -> Iterator[Outputs]:
        """Passes examples through a shard, so that they take the same way as in training."""
        if not len(examples):
            return
        with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
            attempt, part = Attempt(DatasetFolder(scratch), 0), Part("raw", 0, 1, 1)
            pieces = write_part(attempt, part, examples, schema, "none")["pieces"]
            yield from self.inference.run(Split("raw", scratch, pieces, feature_entries(schema)))


class _Nowhere(io.BytesIO):
    def write(self, data: Any) -> int:
        return len(data)
