"""`predict`: a model's answers for a split or for raw files, in their order."""

import contextlib
import io
import json
import logging
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from shardmill import files
from shardmill.config.training import PredictConfig
from shardmill.dataset.reading import Dataset, Split, open_dataset
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.readers.rows import RowFile
from shardmill.training import raw_rows, submission
from shardmill.training.devices import choose_devices
from shardmill.training.display import Display
from shardmill.training.failures import explaining_failures
from shardmill.training.inference import NOT_FINITE, TO_SAVE_MEMORY, Inference
from shardmill.training.models import require_positions, trained_model
from shardmill.training.weights.sources import open_source

PREDICTIONS = "predictions.jsonl"

_log = logging.getLogger(__name__)


@explaining_os_errors()
def predict(config: PredictConfig) -> dict[str, int]:
    """Writes the predictions, and returns the path of each file with the number in it."""
    dataset = open_dataset(config.data_dir) if config.data_dir else None
    splits = dataset.splits(config.split) if dataset else []
    with explaining_failures(splits, TO_SAVE_MEMORY):
        predictor = _Predictor(config, dataset)
        with predictor.display.showing():
            return predictor.for_splits(dataset, splits) if dataset else predictor.for_files()


class _Predictor:
    def __init__(self, config: PredictConfig, dataset: Dataset | None) -> None:
        self._config, self._folder = config, files.locate(config.output_dir)
        self._devices = devices = choose_devices(config)
        self.display = Display(config.progress and devices.chief)
        source = open_source(config.model_dir)
        if not dataset and source.spec.task == "pretraining":
            raise ShardmillError(
                f"{source.name} is only pretrained, and has no labels to give rows. Fine-tune it "
                "first, or pass a pretraining dataset as --data_dir."
            )
        if not (tokenizer := dataset.tokenizer if dataset else source.tokenizer):
            raise ShardmillError(f"{source.name} has no tokenizer. Put that beside the weights.")
        self._tokenizer = tokenizer
        self._task = trained_model(source, dataset, devices, config)
        self._inference = Inference(
            self._task, devices, config.eval_batch_size, self.display.examples
        )

    def for_splits(self, dataset: Dataset, splits: list[Split]) -> dict[str, int]:
        names = {
            split.name: [
                PREDICTIONS if len(splits) == 1 else f"predictions_{split.name}.jsonl",
                *filter(None, [submission.submission_name(dataset.manifest, split.name)]),
            ]
            for split in splits
        }
        self._require_free([name for of_split in names.values() for name in of_split])
        for split in splits:
            with contextlib.ExitStack() as stack:
                ours, *glue = (stack.enter_context(self._writing(n)) for n in names[split.name])
                for stream in glue:
                    line = submission.submission_lines(dataset.manifest, self._task.spec)
                    stream.write(submission.HEADER.encode())
                for made in self._predictions(split):
                    ours.write(_json_line(made))
                    for stream in glue:
                        stream.write(line(made).encode())
        return {self._path(name): s.examples for s in splits for name in names[s.name]}

    def for_files(self) -> dict[str, int]:
        """A row that cannot be read gets a line too, with its `error`."""
        self._require_free([PREDICTIONS])
        sources, count, unread = raw_rows.open_files(self._config, self._task.spec), 0, 0
        with self._writing(PREDICTIONS) as stream:
            for made in (made for source in sources for made in self._of_file(source)):
                stream.write(_json_line(made))
                count += "error" not in made
                if "error" in made and (unread := unread + 1) == 1:
                    first = f"{made['file']}, line {made['line']} ({made['error']})"
        if unread:
            _log.warning(f"{unread:,} of the rows could not be read. The first is {first}.")
        return {self._path(PREDICTIONS): count}

    def _of_file(self, source: RowFile) -> Iterator[dict[str, Any]]:
        spec = self._task.spec
        length = self._config.max_seq_length or spec.max_seq_length
        require_positions(length, spec.encoder)
        with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
            for rows, split in raw_rows.chunks_as_splits(source, self._tokenizer, length, scratch):
                made = self._predictions(split) if split else ()
                by_line = list(zip(rows.lines.tolist(), made, strict=True))
                for reason, line, detail in rows.dropped:
                    by_line.append((line, {"error": f"{reason}: {detail}".removesuffix(": ")}))
                for line, one in sorted(by_line, key=lambda pair: pair[0]):
                    one.pop("example_id", None)
                    yield {"file": source.file.name, "line": line, **one}

    def _predictions(self, split: Split) -> Iterator[dict[str, Any]]:
        for outputs in self._inference.outputs(split):
            yield from self._task.predictions(outputs, self._tokenizer)

    def _path(self, name: str) -> str:
        return files.join(self._folder, name)

    def _require_free(self, names: list[str]) -> None:
        taken = [name for name in names if files.exists(self._path(name))]
        if taken and not self._config.overwrite:
            raise ShardmillError(
                f"{self._path(taken[0])} exists. Choose another --output_dir, or pass --overwrite."
            )

    def _writing(self, name: str) -> contextlib.AbstractContextManager[BinaryIO]:
        return files.publishing(self._path(name)) if self._devices.chief else _Nowhere()


class _Nowhere(io.BytesIO):
    def write(self, data: Any) -> int:
        return len(data)


def _json_line(value: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise ShardmillError(NOT_FINITE) from None
    return f"{text}\n".encode(errors="backslashreplace")
