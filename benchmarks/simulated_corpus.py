"""Plans a corpus of sparse 100 MB files in one process: `TEXT TOKENIZER FILES FOLDER`.

Everything is real up to the point where the parts are shared out, but for the reading of slices.
Each gets the receipt of a real window of `TEXT`, scaled up, with a full list of drops.
"""

import dataclasses
import functools
import json
import pickle
import sys
from pathlib import Path
from typing import Any

import apache_beam as beam

import shardmill
from shardmill.beam_runner import choose_runner
from shardmill.builds.ledger import Attempt
from shardmill.builds.tally import InputIssue, Tally
from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.dataset.folder import ISSUES_PER_REASON
from shardmill.files import Lock, describe
from shardmill.pipelines import PreparePretraining
from shardmill.pipelines.prepare import start_job
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write import shards
from shardmill.readers.corpora.corpus_files import SENTENCES, WINDOW_BYTES, CorpusFile, Extent
from shardmill.tasks.pretraining.tokenizing import TOKENIZE, tokenize_slice

FILE_BYTES = 100_000_000


def pretend_to_read(window: dict[str, Any], _: Attempt, unit: CorpusSlice) -> Any:
    extents = unit.extents
    factor, name = (
        sum(extent.size for extent in extents) / WINDOW_BYTES,
        extents[0].origin.file.name,
    )
    tally = Tally()
    tally.count(**{key: n * factor for key, n in window["tallies"]["train"]["counts"].items()})
    for line in range(ISSUES_PER_REASON):
        tally.dropped.add(
            InputIssue("too_short", name, 977 * line, "one word cannot make two segments")
        )
    return window | {
        "lines": {extent.origin.file.name: extent.size // 100 for extent in extents},
        "blocks": {"train": {unit.source: tally.counts["input_tokens"] // unit.block_size}},
        "tallies": {"train": tally.to_json()},
    }


def main() -> None:
    text, tokenizer, count, folder = sys.argv[1:]
    (corpus := Path(folder, "corpus")).mkdir()
    for number in range(int(count)):
        with (corpus / f"{number:06d}.txt").open("wb") as file:
            file.write(b"A sentence.\n" * (1000 if number == 0 else 0))
            file.truncate(FILE_BYTES)
    task = PreparePretraining(
        shardmill.PretrainingConfig(
            input_file=corpus,
            input_format="sentences",
            tokenizer=tokenizer,
            output_dir=f"{folder}/out",
        )
    )
    start_job(task, Lock(f"{folder}/out"), keeps_lock=False)
    build, real = task._build, dataclasses.replace(describe([text])[0], split=DEFAULT_SOURCE)
    extent = Extent(CorpusFile(real, SENTENCES, real.size), 3, 4, WINDOW_BYTES)
    window = tokenize_slice(
        build, Attempt(build.folder, 0), CorpusSlice(DEFAULT_SOURCE, [extent], 0, 1024)
    )

    def report(parts: int, plan: Any) -> None:
        slices, size = build.ledger.announced_units(TOKENIZE), len(pickle.dumps(plan)) // 1000
        terabytes = int(count) * FILE_BYTES // 10**12
        print(json.dumps({"TB": terabytes, "slices": slices, "parts": parts, "kB": size}))

    @beam.ptransform_fn
    def Plan(root: Any) -> Any:
        read = functools.partial(pretend_to_read, window)
        plan = (
            task._units(root)
            | RunUnits(build.ledger, TOKENIZE, read)
            | "PlanParts" >> MapSingleton(functools.partial(task._reading.plan, build))
        )
        return (
            plan
            | "ListParts" >> MapSingleton(functools.partial(shards._list_parts, build))
            | beam.FlatMap(lambda parts: enumerate(parts))
            | beam.GroupByKey()
            | beam.combiners.Count.Globally()
            | MapSingleton(report, plan)
        )

    choose_runner(shardmill.RunOptions(num_workers=1)).run(Plan())


if __name__ == "__main__":
    main()
