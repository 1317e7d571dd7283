"""`python -m benchmarks.tokenizers --text=FILE`: dynamic builds with today's tokenizers."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.measuring import SHARDMILL, machine, measure, parser_for
from benchmarks.texts import TINY_CORPUS, fresh_copies, write_corpus

TOKENIZERS = {
    "ALBERT": "albert/albert-base-v2",
    "RoBERTa": "FacebookAI/roberta-base",
    "ModernBERT": "answerdotai/ModernBERT-base",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}
SIZE, LINKS = 200_000_000, 10


def cpu_seconds(text: Path, tokenizer: str, *flags: str) -> float:
    paths = (f"--input_file={text}", f"--tokenizer={tokenizer}", f"--output_dir={text}.out")
    command = [*SHARDMILL, "prepare_pretraining", *paths, "--masking=dynamic", "--overwrite"]
    return measure([*command, *flags]).cpu_seconds


def by_tokenizer(text: Path, tiny: Path, repeats: int) -> None:
    """The tokenizers take turns, which spreads a shared machine's slow spells over all of them."""
    for name in TOKENIZERS.values():
        cpu_seconds(tiny, name)  # Fills the caches of downloads and compiled code.
    (large := text.with_name("large")).mkdir()
    for number in range(LINKS):
        (large / f"{number}.txt").hardlink_to(text)
    jobs = [(corpus, name) for corpus in (text, large) for name in TOKENIZERS.values()]
    rounds = [[cpu_seconds(*job) for job in jobs] for _ in range(repeats)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    sizes = (f"{count * SIZE // 10**6:,} MB | over ALBERT's" for count in (1, LINKS))
    print(f"\n| CPU-seconds | {' | '.join(sizes)} |")
    print("|---|--:|--:|--:|--:|")
    by_size = medians[: len(TOKENIZERS)], medians[len(TOKENIZERS) :]
    for number, title in enumerate(TOKENIZERS):
        cells = (f"{own[number]:.1f} | {own[number] / own[0]:.2f}" for own in by_size)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def by_length(text: Path, *_: object) -> None:
    print("\n| `--pack` at length | CPU-seconds |\n|---|--:|")
    for length in (512, 8192):
        flags = ("--pack", "--objective=mlm", f"--max_seq_length={length}")
        print(f"| {length:,} | {cpu_seconds(text, TOKENIZERS['ModernBERT'], *flags):.1f} |")


def main() -> None:
    sections = {"tokenizers": by_tokenizer, "lengths": by_length}
    parser = parser_for(__doc__, list(sections))
    parser.add_argument("--text", type=Path, required=True, help="about 16 MB of English")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as home:
        (tiny := Path(home, "tiny.txt")).write_text(TINY_CORPUS)
        text = write_corpus(arguments.text, Path(home, "en.txt"), SIZE, fresh_copies)
        for section in arguments.only:
            sections[section](text, tiny, arguments.repeats)


if __name__ == "__main__":
    main()
