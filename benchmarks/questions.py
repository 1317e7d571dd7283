"""`python -m benchmarks.questions --data=DIR`: shardmill beside the SQuAD references."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.measuring import SHARDMILL, Cost, machine, measure, median_cost, parser_for
from benchmarks.texts import write_pages, write_questions
from tests.questions import official_squad, questions_in
from tests.support import oracle

QUESTIONS, BERT_QUESTIONS, ALBERT_QUESTIONS, PAGES = 200_000, 5000, 1000, 3000
READER = "distilbert/distilbert-base-cased-distilled-squad"


class Bench:
    def __init__(self, data: Path, disk: Path, repeats: int) -> None:
        self.data, self.disk, self.repeats = data, disk, repeats
        self.bert = hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")
        self.albert = hf_hub_download("albert/albert-base-v2", "spiece.model")

    def questions(self, count: int) -> Path:
        path, source = self.disk / f"{count}.json", self.data / "squad" / "train-part-v1.1.json"
        return path if path.exists() else write_questions(source, path, count)

    def ours(self, command: str, train: Path, vocab: str) -> Cost:
        out = self.disk / "ours"
        flags = (f"--train_file={train}", f"--tokenizer={vocab}", f"--output_dir={out}")
        cost = measure([*SHARDMILL, command, *flags, "--num_workers=2"])
        dropped = json.loads((out / "meta_data.json").read_text())["splits"]["train"]["dropped"]
        assert dropped.keys() <= {"not_sampled"}
        shutil.rmtree(out)
        return cost

    def our_squad(self, path: Path, vocab: str) -> Cost:
        return self.ours("prepare_squad", path, vocab)

    def their_squad(self, path: Path, vocab: str) -> Cost:
        converter = (sys.executable, "-m", "benchmarks.squad_converter")
        return measure([*converter, path, vocab, self.disk / "theirs.tf_record"])

    def rate(self, run: Callable[[Path, str], Cost], vocab: str, count: int) -> float:
        start_up = median_cost(lambda: run(self.questions(1), vocab), self.repeats)
        whole = median_cost(lambda: run(self.questions(count), vocab), self.repeats)
        return (count - 1) / whole.net_of(start_up).cpu_seconds

    def speed(self) -> None:
        print("\n| questions per CPU-second | shardmill | reference | ratio |\n|---|--:|--:|--:|")
        for title, vocab, count in (
            ("WordPiece, beside BERT", self.bert, BERT_QUESTIONS),
            ("SentencePiece, beside Model Garden", self.albert, ALBERT_QUESTIONS),
        ):
            self.our_squad(self.questions(1), vocab)  # Fills the cache of compiled code.
            ours = self.rate(self.our_squad, vocab, QUESTIONS)
            theirs = self.rate(self.their_squad, vocab, count)
            print(f"| {title} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.0f} |", flush=True)

    def memory(self) -> None:
        source, path = self.data / "nq" / "simplified-train.jsonl", self.disk / "pages.jsonl.gz"
        _, small, large = (
            self.ours("prepare_nq", write_pages(source, path, count), self.bert)
            for count in (1, PAGES, 10 * PAGES)
        )
        growth = large.peak_mb / small.peak_mb - 1
        print(f"\n| | {PAGES:,} pages | {10 * PAGES:,} pages | growth |\n|---|--:|--:|--:|")
        print(
            f"| peak MB of a process | {small.peak_mb:.0f} | {large.peak_mb:.0f} | {growth:.0%} |"
        )
        print(f"| CPU-seconds | {small.cpu_seconds:.0f} | {large.cpu_seconds:.0f} | |", flush=True)

    def agreement(self) -> None:
        path, out = self.data / "squad" / "xquad" / "xquad.en.json", self.disk / "xquad"
        flags = (f"--dev_file={path}", f"--tokenizer={READER}", f"--output_dir={out}")
        measure([*SHARDMILL, "prepare_squad", *flags])
        said = measure([*SHARDMILL, "evaluate", f"--model_dir={READER}", f"--data_dir={out}"])
        ours, asked = json.loads(said.output.splitlines()[-1]), questions_in(path)
        pairs = [(one["question"], one["context"]) for one in asked]
        texts = oracle("squad_reader", {"model": READER, "pairs": pairs})
        answers = {one["id"]: text for one, text in zip(asked, texts, strict=True)}
        theirs = official_squad("1_1").evaluate(json.loads(path.read_text())["data"], answers)
        print("\n| | exact match | F1 |\n|---|--:|--:|")
        print(f"| shardmill | {ours['exact_match']:.2f} | {ours['f1']:.2f} |")
        print(
            f"| transformers | {100 * theirs['exact_match']:.2f} | {100 * theirs['final_f1']:.2f} |"
        )


def main() -> None:
    parser = parser_for(__doc__, ["speed", "memory", "agreement"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of squad/ and nq/")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as disk:
        bench = Bench(arguments.data, Path(disk), arguments.repeats)
        print(machine())
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
