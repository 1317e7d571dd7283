"""Plans a corpus of links to a 100 MB file, in one process: `TEXT TOKENIZER FILES FOLDER`.

Everything is real up to the point where the parts are shared out, but for the reading of slices.
Each gets the receipt of a real window of `TEXT`, scaled up, with a full list of drops. The units of
work, which workers would share, are timed apart.
"""

import dataclasses
import functools
import json
import pickle
import sys
import time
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
from shardmill.pipelines import PreparePretraining, units
from shardmill.pipelines.prepare import start_job
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write import shards
from shardmill.readers.corpora.corpus_files import SENTENCES, WINDOW_BYTES, CorpusFile, Extent
from shardmill.tasks.pretraining.tokenizing import TOKENIZE, tokenize_slice

FILE_BYTES, _MOST_LINKS = 100_000_000, 50_000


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
        if number % _MOST_LINKS == 0:
            with (original := Path(folder, str(number))).open("wb") as file:
                while file.tell() < FILE_BYTES:
                    file.write(Path(text).read_bytes())
                file.truncate(FILE_BYTES)
        (corpus / f"{number:06d}.txt").hardlink_to(original)
    run_unit, in_units, started = units._run_unit, [0.0], time.process_time()

    def timed(*arguments: Any) -> Any:
        in_units[0] -= time.process_time()
        result = run_unit(*arguments)
        in_units[0] += time.process_time()
        return result

    units._run_unit = timed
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
        seconds = round(time.process_time() - started - in_units[0]), round(in_units[0])
        print(json.dumps([terabytes, slices, parts, size, *seconds]))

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
            | beam.Map(lambda parts: sum(1 for _ in parts))
            | MapSingleton(report, plan)
        )

    choose_runner(shardmill.RunOptions(num_workers=1)).run(Plan())


if __name__ == "__main__":
    main()
