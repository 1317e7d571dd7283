"""`python -m benchmarks.speed --data=FOLDER`: prints the manual's table of speeds."""

import sys
import tempfile
from pathlib import Path

import shardmill
from benchmarks.measuring import machine, measure, parser_for
from benchmarks.speed import corpora, gains, predicting, starting, tasks, workers
from benchmarks.speed.bench import Bench

SECTIONS = {
    "static": corpora.static,
    "dynamic": corpora.dynamic,
    "tokenizers": corpora.beside_fast_tokenizers,
    "glue": tasks.glue,
    "tables": tasks.tables,
    "workers": workers.two_workers,
    "serial": workers.serial_share,
    "small": starting.small_job,
    "first": starting.first_job,
    "predict": predicting.beside_onnxruntime,
    "corpus_gains": gains.corpora,
    "table_gains": gains.tables,
}


def main() -> None:
    parser = parser_for(__doc__, list(SECTIONS), ram_gb=10)
    parser.add_argument("--data", type=Path, required=True, help="has corpus/, glue/ and tables/")
    arguments = parser.parse_args()
    shardmill.tune_process()
    measure([sys.executable, "-m", "shardmill.precompile"])
    print(
        f"{machine()}\n\n| work | shardmill | beside | its figure | ratio |\n|---|--:|---|--:|--:|"
    )
    with (
        tempfile.TemporaryDirectory() as disk,
        tempfile.TemporaryDirectory(dir=arguments.ram_disk) as ram,
    ):
        bench = Bench(arguments.data.resolve(), Path(disk), Path(ram, "out"), arguments.repeats)
        for section in arguments.only:
            for row in SECTIONS[section](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
