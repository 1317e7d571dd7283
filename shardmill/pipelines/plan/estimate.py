"""Estimates a build by running it on a sample of its input, in a temporary folder."""

import dataclasses
import functools
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files, text_encoding
from shardmill.builds.fingerprint import files_of
from shardmill.builds.ledger import Attempt, Ledger, Receipts
from shardmill.builds.shard_writer import Part
from shardmill.dataset.folder import TOKENIZER, DatasetFolder
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.costs import StageCost, requests_for, with_copies
from shardmill.pipelines.plan.duration import (
    StorageCosts,
    cpu_seconds_of,
    seconds_for,
    share_left_in_a_long_text,
)
from shardmill.pipelines.plan.parts import WritePlan
from shardmill.pipelines.prepare import BuildJob, InputSample
from shardmill.pipelines.write.shards import write_part

_PARTS_TO_WRITE = _UNITS_READ_AGAIN = 4


def estimate(job: BuildJob[Any], workers: int | None = None) -> dict[str, Any]:
    """Returns each split's examples, bytes and inputs. With `workers`, it adds the costs."""
    with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
        ledger = Ledger(DatasetFolder(folder), "estimate")
        ledger.open()
        for name, data in files_of(job.tokenizer).items():
            ledger.publish(f"{TOKENIZER}/{name}", data)
        build = dataclasses.replace(job.build, ledger=ledger)
        if job.own_output:
            return job.own_output.estimate(build, workers)
        sample = job.sample(build)
        config = dataclasses.replace(build.config, max_bad_fraction=1, **sample.changes)
        return _extrapolate(job, dataclasses.replace(build, config=config), sample, workers)


def _extrapolate(
    job: BuildJob[Any], build: Build[Any], sample: InputSample, workers: int | None
) -> dict[str, Any]:
    reading, receipts, seconds = job.reading, [], []

    def read(unit: Any, attempt: Attempt) -> dict[str, Any]:
        return reading.read(build, attempt, unit)

    for number, unit in enumerate(sample.units):
        work, started = functools.partial(read, unit), time.process_time()
        receipts.append(build.ledger.once(reading.stage, number, work))
        seconds.append(time.process_time() - started)
    working = sample.factor * sum(_size_of(receipt.outputs.values()) for receipt in receipts)

    # This comes before any writing, which empties the cache of words.
    timed = list(zip(sample.units, seconds, strict=True))[-_UNITS_READ_AGAIN:] * bool(workers)
    share = share_left_in_a_long_text(
        lambda unit: read(unit, Attempt(build.folder, len(seconds))), timed, sample.factor
    )
    # The first unit also loads compiled code, hence the median.
    usual = share * float(np.median(seconds or [0]))
    read_seconds = sum(seconds) + (sample.factor - 1) * len(seconds) * usual

    plan, weights = sample.plan(build, Receipts((one.unit, one.packed()) for one in receipts))
    written = {split: _write(build, plan, split, bool(workers)) for split in plan.parts}
    splits, write_seconds = {}, 0.0
    for name, (sampled_split, input_scale, example_scale) in weights.items():
        counts, (examples, size, seconds_written) = (
            plan.inputs[sampled_split].counts,
            written[sampled_split],
        )
        splits[name] = {
            "inputs_read": round(input_scale * counts["inputs_read"]),
            "inputs_used": round(input_scale * counts["inputs_used"]),
            "examples": round(example_scale * examples),
            "bytes": round(example_scale * size),
        }
        write_seconds += example_scale * seconds_written
    size, output = sum(split["bytes"] for split in splits.values()), job.build.folder.root
    costs = sample.costs(plan, weights, {name: one["examples"] for name, one in splits.items()})
    shard_files = costs.write.files + (build.config.compression == "gzip")  # The seek table
    write = dataclasses.replace(costs.write, files=shard_files)
    stages = [
        *costs.before,
        dataclasses.replace(
            costs.read,
            bytes_written=working,
            cpu_seconds=costs.read.cpu_seconds or (lambda: read_seconds),
        ),
        *costs.between,
        dataclasses.replace(write, bytes_written=size, cpu_seconds=lambda: write_seconds),
    ]
    if build.config.num_shards and "train" in splits:  # Parts may be kept until they are joined.
        joined, pieces = splits["train"]["bytes"], costs.write.units + build.config.num_shards
        reads = shard_files * pieces + joined / files.MAX_READ_BYTES
        stages.append(StageCost(build.config.num_shards, reads, shard_files, joined, joined))
    summary = summary_of(splits, stages, job.inputs, output, workers, 1 / sample.factor)
    return summary | {"packed": bool(build.settings.get("pack"))}


def summary_of(
    splits: Mapping[str, Mapping[str, int]],
    stages: Sequence[StageCost],
    inputs: Sequence[files.InputFile],
    output: str,
    workers: int | None,
    sampled_share: float,
) -> dict[str, Any]:
    """Returns what a dry run reports."""
    size = sum(split["bytes"] for split in splits.values())
    stages = with_copies(stages, workers, output) if workers else stages
    written = sum(stage.bytes_written for stage in stages)
    summary = {
        "dry_run": True,
        "packed": False,
        "examples": sum(split["examples"] for split in splits.values()),
        "bytes": size,
        "working_bytes": round(written - size),
        "sampled_share": round(sampled_share, 6),
        "splits": splits,
    }
    if workers is None:
        return summary
    with text_encoding.collecting_encodings():  # The sample has reported them.
        cpu = [stage.cpu_seconds() if stage.cpu_seconds else 0 for stage in stages]
    duration = seconds_for(stages, cpu, workers, StorageCosts.of(inputs, output, workers, written))
    requests = requests_for(stages, workers, duration, output) if files.is_remote(output) else 0
    return summary | {
        "cpu_seconds": round(sum(cpu), 1),
        "workers": workers,
        "seconds": round(duration, 1),
        "requests": round(requests),
    }


def _write(
    build: Build[Any], plan: WritePlan, split: str, is_timed: bool
) -> tuple[float, float, float]:
    """Writes a few parts, and extrapolates the split's examples, bytes and CPU seconds."""
    parts, rows = plan.parts[split], []
    numbers = range(0, parts, -(-parts // _PARTS_TO_WRITE))
    for number in [0, 0] if is_timed and parts == 1 else numbers:
        attempt = Attempt(build.folder, number)
        seconds = cpu_seconds_of(
            write_part, build, attempt, Part(split, number, parts, parts), plan
        )
        rows.append((attempt.amount, _size_of(attempt.outputs.values()), seconds))
        files.remove(map(build.folder.path, attempt.outputs))
    examples, sizes, times = parts * np.array(rows).T
    # The first also loads compiled code.
    usual = np.median(times[1:] if parts > 1 else times[-1])
    return float(examples.mean()), float(sizes.mean()), float(usual)


def _size_of(outputs: Iterable[dict[str, Any]]) -> int:
    return sum(output["bytes"] for output in outputs)
