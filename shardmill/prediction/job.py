"""The input files and the output folder of one run of `predict`."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from shardmill import files
from shardmill.config.inference import PredictConfig
from shardmill.errors import ShardmillError
from shardmill.files import InputFile


@dataclasses.dataclass(frozen=True)
class PredictJob:
    """Of several workers, only the `chief` writes."""

    config: PredictConfig
    chief: bool

    def path(self, name: str) -> str:
        return files.join(files.locate(self.config.output_dir), name)

    def file_name(self, stem: str = "predictions") -> str:
        return f"{stem}.{self.config.output_format}"

    @property
    def is_plain(self) -> bool:
        """Whether no flag asks for another format, or for columns of the input."""
        return self.config.output_format == "jsonl" and not self.config.kept_columns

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
        return files.describe(files.match(self.config.input_file or ()), self.config.encoding)


class _Nowhere(io.BytesIO):
    def write(self, data: Any) -> int:
        return len(data)
