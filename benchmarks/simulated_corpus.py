"""Plans a static build in one process: `CORPUS INPUT_FORMAT TOKENIZER RECEIPT OUTPUT_DIR`.

Everything is real until the parts have been shared out, except that no text is tokenized. Instead,
each unit scales up the `RECEIPT` that `window_receipt` gave.
"""

import functools
import json
import pickle
import sys
from pathlib import Path
from typing import Any

import shardmill
from shardmill.beam_runner import choose_runner

# isort: split

import apache_beam as beam

from shardmill.builds.ledger import Attempt
from shardmill.builds.tally import InputIssue, Tally
from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.dataset.folder import ISSUES_PER_REASON
from shardmill.files import Lock
from shardmill.pipelines import PreparePretraining, units
from shardmill.pipelines.prepare import start_job
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write import shards
from shardmill.process import keep_batch_memory
from shardmill.readers.corpora.corpus_files import SENTENCES, WINDOW_BYTES, CorpusFile, Extent
from shardmill.tasks.pretraining.tokenizing import TOKENIZE, tokenize_slice


def started(
    corpus: object, input_format: str, tokenizer: str, output_dir: str
) -> PreparePretraining:
    settings = {"input_format": input_format, "tokenizer": tokenizer, "output_dir": output_dir}
    task = PreparePretraining(shardmill.PretrainingConfig(input_file=corpus, **settings))
    start_job(task, Lock(output_dir), keeps_lock=False)
    return task


def window_receipt(text: Path, tokenizer: str, output_dir: str) -> dict[str, Any]:
    """Tokenizes one window of real text, and adds a full list of drops."""
    build = (task := started(text, SENTENCES, tokenizer, output_dir))._build
    (file,) = task._inputs
    extent = Extent(CorpusFile(file, SENTENCES, file.size), 3, 4, WINDOW_BYTES)
    unit = CorpusSlice(DEFAULT_SOURCE, [extent], 0, 1024)
    result = tokenize_slice(build, Attempt(build.folder, 0), unit)
    tally = Tally.from_json(result["tallies"]["train"])
    for line in range(ISSUES_PER_REASON):
        detail = "one word cannot make two segments"
        tally.dropped.add(InputIssue("too_short", "", 977 * line, detail))
    return result | {"tallies": {"train": tally.to_json()}}


def pretend_to_read(window: dict[str, Any], _: Attempt, unit: CorpusSlice) -> dict[str, Any]:
    tally, factor = window["tallies"]["train"], unit.size / WINDOW_BYTES
    counts = {key: int(count * factor) for key, count in tally["counts"].items()}
    name, notes = unit.extents[0].origin.file.name, tally["dropped"]["notes"]
    dropped = tally["dropped"] | {"notes": [(one[0], name, one[2], one[3]) for one in notes]}
    return window | {
        "lines": {extent.origin.file.name: extent.size // 100 for extent in unit.extents},
        "blocks": {"train": {unit.source: counts["input_tokens"] // unit.block_size}},
        "tallies": {"train": tally | {"counts": counts, "dropped": dropped}},
    }


def main() -> None:
    corpus, input_format, tokenizer, receipt, output_dir = sys.argv[1:]
    keep_batch_memory()  # As a command does.
    build = (task := started(corpus, input_format, tokenizer, output_dir))._build
    read = functools.partial(pretend_to_read, json.loads(Path(receipt).read_text()))

    def report(group: Any, plan: Any) -> None:
        size = len(pickle.dumps(plan)) // 1000
        print(json.dumps([build.ledger.announced_units(TOKENIZE), sum(group[1]), size]))

    @beam.ptransform_fn
    def Plan(root: Any) -> Any:
        plan = (
            task._units(root)
            | RunUnits(build.ledger, TOKENIZE, read)
            | "PlanParts" >> MapSingleton(functools.partial(task._reading.plan, build))
        )
        return (
            plan
            | "ListParts" >> MapSingleton(functools.partial(shards._list_parts, build))
            | beam.FlatMap(functools.partial(units._announce, build.ledger, shards.WRITE))
            | "Spread" >> beam.GroupByKey()
            | beam.Map(lambda group: (0, len(group[1][0][0])))
            | "Gather" >> beam.GroupByKey()
            | MapSingleton(report, plan)
        )

    choose_runner(shardmill.RunOptions(num_workers=1)).run(Plan())


if __name__ == "__main__":
    main()
