"""`python -m benchmarks.dynamic --corpus=FOLDER`: dynamic masking and packing, beside the peers."""

import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

import shardmill
from benchmarks.languages import shared_vocabulary
from benchmarks.measuring import SHARDMILL, machine, measure, parser_for
from benchmarks.texts import TINY_CORPUS, fresh_copies, unseen_copies, write_corpus
from shardmill.tokenization.for_transformers import files_for_transformers

MB = 1_000_000
DYNAMIC = "--masking=dynamic"


def with_documents(text: Path) -> Path:
    (folder := Path(f"{text}.documents")).mkdir()
    documents = text.read_text(encoding="utf-8").split("\n\n")
    for half in range(2):
        lines = (json.dumps({"text": one}, ensure_ascii=False) + "\n" for one in documents[half::2])
        (folder / f"{half}.jsonl").write_text("".join(lines), encoding="utf-8")
    return text


@dataclasses.dataclass
class Bench:
    corpus: Path
    home: Path
    repeats: int

    def __post_init__(self) -> None:
        self.albert, self.out = self.home / "albert", self.home / "out"
        self.albert.mkdir()
        for name in ("spiece.model", "tokenizer.json"):
            shutil.copy(hf_hub_download("albert/albert-base-v2", name), self.albert)
        self.ours = shared_vocabulary(self.corpus, self.home / "vocab")
        described = files_for_transformers(shardmill.load_tokenizer(self.ours))["tokenizer.json"]
        (self.ours / "tokenizer.json").write_bytes(described)
        (self.home / "tiny.txt").write_text(TINY_CORPUS)
        self.tiny = with_documents(self.home / "tiny.txt")

    def builds(self) -> None:
        columns = {
            "English": self._compare("en", 200 * MB, fresh_copies, self.albert),
            "Hindi": self._compare("hi", 50 * MB, unseen_copies, self.ours),
            "Chinese": self._compare("zh", 50 * MB, unseen_copies, self.ours),
        }
        print(f"\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for row in columns["English"]:
            print(f"| {row} | {' | '.join(own[row] for own in columns.values())} |", flush=True)

    def _compare(self, language: str, size: int, copies, tokenizer: Path) -> dict[str, str]:
        source, text = self.corpus / f"{language}.txt", self.home / f"{language}.txt"
        self._build(source, tokenizer, DYNAMIC)  # Fills the cache of compiled code.
        with_documents(write_corpus(source, text, size, copies))
        # Taking turns spreads a shared machine's slow spells over both sides.
        rounds = [
            (
                float(
                    self._peer("sentencepiece", text, tokenizer / "spiece.model").output.split()[-1]
                ),
                self._build(self.tiny, tokenizer, DYNAMIC).cpu_seconds,
                self._build(text, tokenizer, DYNAMIC).cpu_seconds,
            )
            for _ in range(self.repeats)
        ]
        bare, start_up, whole = (sorted(own)[len(own) // 2] for own in zip(*rounds, strict=True))
        ours, dynamic_bytes = whole - start_up, self._bytes()
        self._build(text, tokenizer)
        static_bytes = self._bytes()
        shutil.rmtree(self.out)
        peers = {
            name: self._peer(name, text, tokenizer)
            .net_of(self._peer(name, self.tiny, tokenizer))
            .cpu_seconds
            for name in ("datatrove", "datasets")
        }
        seconds = {"shardmill, the whole build": ours, "sentencepiece, encoding alone": bare}
        return {
            "MB of text": f"{size / MB:.0f}",
            **{f"CPU-seconds: {name}": f"{own:.1f}" for name, own in (seconds | peers).items()},
            "share of sentencepiece's time": f"{ours / bare:.2f}",
            "share of the faster pipeline's": f"{ours / min(peers.values()):.2f}",
            "MB on disk": f"{dynamic_bytes / MB:,.0f}",
            "share of the static build's": f"{dynamic_bytes / static_bytes:.3f}",
        }

    def feeding(self) -> None:
        print("\n| at length 512 | full | examples in each | sequences per CPU-second | examples |")
        print("|---|--:|--:|--:|--:|")
        for language, tokenizer, flags in (
            ("en", self.albert, (DYNAMIC,)),
            ("ja", self.ours, (DYNAMIC,)),
            ("ja", self.ours, (DYNAMIC, "--pack")),
            ("ja", self.ours, ("--pack",)),
        ):
            self._build(self.corpus / f"{language}.txt", tokenizer, *flags)
            train = json.loads((self.out / "meta_data.json").read_text())["splits"]["train"]
            each = train["stats"].get("packed_examples", train["examples"]) / train["examples"]
            feeder = (sys.executable, "-m", "benchmarks.feeder", "loader", self.out)
            rate = float(measure(feeder).output.split()[-1])
            title = f"`{language}.txt`, `{' '.join(flags)}`"
            full = 1 - train["stats"]["padding_rate"]
            print(f"| {title} | {full:.1%} | {each:.1f} | {rate:,.0f} | {rate * each:,.0f} |")

    def _build(self, text: Path, tokenizer: Path, *flags: str):
        shutil.rmtree(self.out, ignore_errors=True)
        paths = (f"--input_file={text}", f"--tokenizer={tokenizer}", f"--output_dir={self.out}")
        return measure([*SHARDMILL, "prepare_pretraining", *paths, "--num_workers=2", *flags])

    def _peer(self, name: str, text: Path, tokenizer: Path):
        with tempfile.TemporaryDirectory(dir=self.home) as scratch:
            return measure(
                [sys.executable, "-m", "benchmarks.peers", name, text, tokenizer, scratch]
            )

    def _bytes(self) -> int:
        return sum(path.stat().st_size for path in self.out.rglob("*") if path.is_file())


def main() -> None:
    parser = parser_for(__doc__, ["builds", "feeding"], ram_gb=8)
    parser.add_argument("--corpus", type=Path, required=True, help="has en.txt, de.txt and so on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.ram_disk) as home:
        bench = Bench(arguments.corpus, Path(home), arguments.repeats)
        print(machine())
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
