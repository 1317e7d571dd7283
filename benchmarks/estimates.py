"""`python -m benchmarks.estimates --data=FOLDER`: `--dry_run`'s time beside the real one.

The builds are on a disk, and need 10 GB of it. `benchmarks.buckets` does the same in a store.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.dumps import MB, QUALITY, Inputs
from benchmarks.measuring import SHARDMILL, machine, measure, parser_for
from benchmarks.texts import write_corpus

# This is the command itself, but for the printing of its result.
_DRY_RUN = """
import json
from shardmill.cli import main
from shardmill.tools import summary
summary.print_estimate = lambda estimate, *_: print(json.dumps(estimate))
raise SystemExit(main.main())
"""
ALBERT = "albert/albert-base-v2"


def dry_run(command: str, *flags: str, **settings: object) -> dict[str, Any]:
    named = (f"--{name}={value}" for name, value in settings.items())
    words = [sys.executable, "-c", _DRY_RUN, command, *flags, *named, "--dry_run"]
    return json.loads(subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL))


def builds_in(data: Path, home: Path) -> dict[str, list[str]]:
    inputs, english = Inputs(data, home), data / "corpus" / "en.txt"
    small, large = (write_corpus(english, home / f"{n}.txt", n * MB) for n in (300, 1500))
    subprocess.run(["gzip", "-1", "--keep", large], check=True)
    static = ["prepare_pretraining", f"--tokenizer={ALBERT}"]
    dynamic = [*static, "--masking=dynamic"]
    return {
        "Static, 300 MB": [*static, f"--input_file={small}"],
        "Dynamic, 1.5 GB": [*dynamic, f"--input_file={large}"],
        "The same from one gzip file": [*dynamic, f"--input_file={large}.gz"],
        "The same with `--dedup=exact`": [*dynamic, f"--input_file={large}", "--dedup=exact"],
        "WET, 0.9 GB": ["prepare_corpus", f"--input_file={inputs.crawl(200, 4)[0]}", QUALITY],
        "Wikipedia, 0.9 GB": ["prepare_corpus", f"--input_file={inputs.dump(150)[0]}"],
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(
        machine(), "\n\n| build | seconds | estimated | each estimate's error |\n|---|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as home:
        for title, words in builds_in(arguments.data, Path(home)).items():
            command, pairs = [*words, f"--output_dir={home}/out"], []
            for _ in range(arguments.repeats):
                guess = dry_run(*command)["seconds"]
                pairs.append((measure([*SHARDMILL, *command]).wall_seconds, guess))
                shutil.rmtree(f"{home}/out")
            real, guess = map(statistics.median, zip(*pairs, strict=True))
            errors = ", ".join(f"{guess / real - 1:+.0%}" for real, guess in pairs)
            print(f"| {title} | {real:.0f} | {guess:.0f} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
