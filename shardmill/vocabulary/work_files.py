"""The working files through which `train_vocab`'s driver and workers reach each other."""

import dataclasses
import io
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from shardmill import files
from shardmill.errors import MachineError
from shardmill.files import InputFile
from shardmill.vocabulary.counting import SampleSummary
from shardmill.vocabulary.drawing import LineSizes
from shardmill.vocabulary.words import TrainingText


@dataclasses.dataclass(frozen=True)
class WorkFiles:
    """A folder that the driver and all workers can reach, and that only one job ever uses."""

    root: str

    def write_inputs(self, inputs: Sequence[InputFile]) -> None:
        """The list of a large corpus would not fit in a job graph."""
        self._write_json("inputs", [dataclasses.astuple(file) for file in inputs])

    def inputs(self) -> list[InputFile]:
        return [InputFile(*fields) for fields in self._read_json("inputs")]

    def write_copy(self, name: str, local_path: str) -> str:
        """Shares a file that a worker made on its own disk, and returns its new path."""
        path = files.join(self.root, f"copy-{name}")
        with open(local_path, "rb") as source, files.publishing(path) as target:
            shutil.copyfileobj(source, target)
        return path

    def write_line_sizes(self, number: int, measured: LineSizes) -> None:
        np.savez(buffer := io.BytesIO(), sizes=measured.sizes, ends=measured.ends)
        files.publish(files.join(self.root, f"sizes-{number}"), buffer.getvalue())

    def line_sizes(self, number: int) -> LineSizes:
        data = files.read_bytes(files.join(self.root, f"sizes-{number}"))
        return LineSizes(**np.load(io.BytesIO(data)))

    def write_counts(self, bucket: int, counts: Mapping[str, int]) -> None:
        files.publish(files.join(self.root, f"counts-{bucket}"), msgspec.json.encode(counts))

    def write_lines(self, number: int, lines: Sequence[str]) -> None:
        files.publish(files.join(self.root, f"text-{number:09d}"), msgspec.json.encode(lines))

    def training_text(self) -> TrainingText:
        """Reads all counts, and the whole lines in the order of their slices."""
        text = TrainingText()
        for name in sorted(files.list_folder(self.root)):
            if name.startswith("counts-"):
                text.words.update(self._read_json(name))
            elif name.startswith("text-"):
                text.lines += self._read_json(name)
        return text

    def write_summary(self, summary: SampleSummary) -> None:
        self._write_json("summary", msgspec.to_builtins(summary))

    def summary(self) -> SampleSummary:
        return msgspec.convert(self._read_json("summary"), SampleSummary)

    def _write_json(self, name: str, value: Any) -> None:
        files.publish(files.join(self.root, name), files.json_bytes(value))

    def _read_json(self, name: str) -> Any:
        if (value := files.read_json(files.join(self.root, name))) is None:
            raise MachineError(
                f"{files.join(self.root, name)} is missing. The job must run to its end, and its "
                "workers must reach the same --output_dir as this process."
            )
        return value
