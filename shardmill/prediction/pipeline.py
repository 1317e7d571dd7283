"""`predict_dataset`: a Beam job that writes a shard of predictions for each chunk of its files."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, cast

import apache_beam as beam
from apache_beam.ml.inference.base import ModelHandler, RunInference

from shardmill import files
from shardmill.beam_runner import with_error_reporting
from shardmill.builds.ledger import Attempt, Receipts, Sink, Stage
from shardmill.builds.tally import TOLERATED_BAD_INPUTS
from shardmill.config.inference import PredictDatasetConfig
from shardmill.config.prepare import RunOptions
from shardmill.dataset.folder import DatasetFolder
from shardmill.dataset.manifest import FORMAT_VERSION, PREDICTIONS, Manifest
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.framework import load_framework
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import OwnOutput, ReadStage
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import PrepareChunks
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write.commit import commit
from shardmill.readers.chunks import ChunkedFile

PREDICT = Stage("predict", "Predicting", "rows")
_MAX_GROWTH = 100

Shard = tuple[str, ChunkLocation[Any]]
"""A shard's name, and the chunk that it answers."""


class PredictDataset(PrepareChunks[PredictDatasetConfig]):
    """Writes the predictions that `config` describes, and outputs a collection of one manifest."""

    _command = "predict_dataset"

    @explaining_os_errors()
    def __init__(self, config: PredictDatasetConfig) -> None:
        model = _ModelHandler(config).load_model()
        output = DatasetFolder(files.locate(config.output_dir))
        paths = files.match(config.input_file, output.owns, config.requester_pays)
        inputs = files.describe_splits({PREDICTIONS: paths}, config.encoding)
        with model.in_use() as predictor:
            sources = [_with_ids(predictor.open_source(file, config), config) for file in inputs]
        weights = files.describe_splits({"model": model.weight_files})
        self._own_output = OwnOutput(_WriteManifest, _refuse_estimate)
        reading = ReadStage(PREDICT, _predict, lambda build, receipts: receipts)
        super().__init__(config, sources, [PREDICTIONS], {}, reading, other_inputs=weights)

    def _plan(self, root: Any) -> Any:
        build = self._build
        name = functools.partial(_name_shards, build.config.output_format)
        return self._units(root) | "NameShards" >> MapSingleton(name) | _RunModel(build)

    def _workload(self) -> float:
        """One model keeps a machine's cores or its GPU busy, so by default there is one worker."""
        return 0

    def _size_bound(self) -> float:
        """A short text can get a long vector."""
        return _MAX_GROWTH * sum(file.size for file in self._inputs)


def predict_dataset(config: PredictDatasetConfig, options: RunOptions | None = None) -> Manifest:
    return run_build(PredictDataset(config), options)


def _with_ids(source: ChunkedFile[Any], config: PredictDatasetConfig) -> ChunkedFile[Any]:
    with contextlib.suppress(ShardmillError):
        if not config.id_column:
            return source.keeping(["id", *config.kept_columns])
    return source


def _name_shards(format: str, chunks: Sequence[ChunkLocation[Any]]) -> list[Shard]:
    return [
        (f"{PREDICTIONS}-{number:05d}-of-{len(chunks):05d}.{format}", chunk)
        for number, chunk in enumerate(chunks)
    ]


class _RunModel(RunUnits):
    def __init__(self, build: Build[PredictDatasetConfig]) -> None:
        super().__init__(build.ledger, PREDICT, functools.partial(_predict, build))
        self._config = build.config

    def _step(self, run: Callable[..., Any]) -> Any:
        return RunInference(_ModelHandler(self._config, with_error_reporting(run)))


@dataclasses.dataclass
class _ModelHandler(ModelHandler[Any, Any, Any]):
    """An element is a whole chunk, so that a retry makes the same batches and the same bytes."""

    config: PredictDatasetConfig
    run: Callable[..., Any] | None = None

    def load_model(self) -> Any:
        load_framework(self.config.engine)  # A worker must choose its engine before the import.
        from shardmill.prediction.loaded_model import LoadedModel

        return LoadedModel(self.config)

    def batch_elements_kwargs(self) -> dict[str, Any]:
        return {"max_batch_size": 1}

    def get_num_bytes(self, batch: Sequence[Any]) -> int:
        return 0

    def run_inference(
        self, batch: Sequence[Any], model: Any, inference_args: Any = None
    ) -> Iterable[Any]:
        assert self.run
        return [self.run(element, model) for element in batch]


def _predict(
    build: Build[PredictDatasetConfig], attempt: Attempt, shard: Shard, model: Any
) -> dict[str, Any]:
    from shardmill.prediction.formats import write_predictions
    from shardmill.prediction.output import ERROR_EXAMPLE, RowCounts

    (name, chunk), counts = shard, RowCounts()
    with attempt.publishing(name) as output, model.in_use() as predictor:
        rows = counts.counting(predictor.rows_of(chunk.source, chunk.read(build.folder)))
        example = predictor.example_prediction | ERROR_EXAMPLE
        write_predictions(rows, cast(BinaryIO, Sink(output)), build.config.output_format, example)
    attempt.amount = counts.predictions + counts.errors
    entry = {"file": name, "examples": attempt.amount, **attempt.outputs[name]}
    return {"entry": entry, "errors": counts.errors, "first_error": counts.first_error}


class _WriteManifest(beam.PTransform):
    def __init__(self, build: Build[PredictDatasetConfig], clean_up: bool) -> None:
        super().__init__("WriteManifest")
        self._build, self._clean_up = build, clean_up

    def expand(self, receipts: Any) -> Any:
        build, clean_up = self._build, self._clean_up
        return receipts | MapSingleton(
            lambda own: commit(build, clean_up, lambda: _describe(build, own))
        )


def _describe(build: Build[PredictDatasetConfig], receipts: Receipts) -> Manifest:
    results = [receipt.result for receipt in receipts]
    rows = sum(one["entry"]["examples"] for one in results)
    errors = sum(one["errors"] for one in results)
    first = next((one["first_error"] for one in results if one["errors"]), "")
    if errors > max(TOLERATED_BAD_INPUTS, build.config.max_bad_fraction * rows):
        raise ShardmillError(
            f"{errors:,} of the {rows:,} rows could not be read, which is more than "
            f"--max_bad_fraction allows. The first is {first}. Mend them, or run the command again "
            "with --max_bad_fraction=1, which predicts nothing twice."
        )
    shards = [one["entry"] for one in results]
    return {
        "format_version": FORMAT_VERSION,
        "task": PREDICTIONS,
        "output_format": build.config.output_format,
        "config": build.settings,
        "warnings": [f"{errors:,} of the rows could not be read. The first is {first}."]
        * bool(errors),
        "splits": {PREDICTIONS: {"examples": rows, "errors": errors, "shards": shards}},
    }


def _refuse_estimate(build: Build[Any], workers: int | None) -> dict[str, Any]:
    raise ShardmillError("predict_dataset cannot estimate its cost. Leave --dry_run out.")
