"""`python -m benchmarks.profiling --data=FOLDER`: where the CPU time of each task's build goes."""

import collections
import json
import shutil
import signal
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download

import shardmill
from benchmarks import texts
from benchmarks.languages import shared_vocabulary
from benchmarks.measuring import machine, parser_for

MB = 1_000_000
# A sample belongs to the first step that has a function on its stack.
STEPS = {
    "disk": ("files/disk.py", "ledger.py:write", "token_store.py:read"),
    "gzip": ("gzip_writer.py",),
    "encoding records": ("dataset/records.py",),
    "finding words": ("tokenization/words.py",),
    "splitting sentences": ("corpora/sentences.py",),
    "normalizing": ("normalizing.py", "character_map.py"),
    "the tokenizer proper": (":_encode_normalized", "unigram.py", "word_encoder.py", ":_segment"),
    "word cache and offsets": ("shardmill/tokenization/",),
    "reading": ("/readers/", "chunk_locations.py"),
    "making examples": ("/features/", "examples.py"),
    "the rest": ("ledger.py:once",),
}
START_UP = ("importlib", ":_compile_for_args", "tokenization/loading.py")


def profile(prepare, config) -> collections.Counter[str]:
    """Samples a build in this process. Only the units of work count, without loading code.

    The only other busy thread is the one that writes a shard.
    """
    seconds, last = collections.Counter[str](), (time.thread_time(), time.process_time())

    def sample(_, frame) -> None:
        nonlocal last
        codes = (own.f_code for own, _ in traceback.walk_stack(frame))
        stack = " ".join(f"{code.co_filename}:{code.co_name}" for code in codes)
        if "ledger.py:once" in stack and not any(mark in stack for mark in START_UP):
            step = next(step for step, marks in STEPS.items() if any(m in stack for m in marks))
            seconds[step] += (own := time.thread_time() - last[0])
            seconds["disk"] += time.process_time() - last[1] - own
        last = time.thread_time(), time.process_time()

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    prepare(config, shardmill.RunOptions(num_workers=1, progress=False))
    signal.setitimer(signal.ITIMER_PROF, 0)
    shutil.rmtree(config.output_dir)
    return seconds


def builds(data: Path, home: Path) -> Iterator[tuple[str, object, object]]:
    albert = {"tokenizer": "albert/albert-base-v2", "output_dir": home / "out"}
    bert = albert | {"tokenizer": hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")}
    ours = albert | {"tokenizer": shared_vocabulary(data / "corpus", home / "vocab")}
    pretraining = shardmill.prepare_pretraining
    english = texts.write_corpus(data / "corpus" / "en.txt", home / "en.txt", 100 * MB)
    roberta = albert | {"tokenizer": hf_hub_download("FacebookAI/roberta-base", "tokenizer.json")}
    dynamic = {"masking": "dynamic"}
    for title, settings in (
        ("English, static", albert),
        ("The same, gzipped", albert | {"compression": "gzip"}),
        ("The same, WordPiece at 128", bert | {"max_seq_length": 128}),
        ("English, dynamic", albert | dynamic),
        ("The same, WordPiece", bert | dynamic),
        ("The same, byte-level BPE", roberta | dynamic),
    ):
        yield title, pretraining, shardmill.PretrainingConfig(input_file=english, **settings)
    for language in ("ar", "hi", "ja", "zh", "th"):
        source, path = data / "corpus" / f"{language}.txt", home / f"{language}.txt"
        texts.write_corpus(source, path, 20 * MB, texts.unseen_copies)
        config = shardmill.PretrainingConfig(input_file=path, masking="dynamic", **ours)
        yield f"`{language}`, dynamic", pretraining, config

    (home / "pairs").mkdir()
    texts.write_pairs(data / "glue" / "MRPC" / "train.tsv", home / "pairs" / "train.tsv", 200_000)
    for kind, settings in (("WordPiece", bert), ("SentencePiece", albert)):
        config = shardmill.GlueConfig(task_name="MRPC", data_dir=home / "pairs", **settings)
        yield f"MRPC, {kind}", shardmill.prepare_glue, config
    path = texts.write_questions(data / "squad" / "train-part-v1.1.json", home / "q.json", 60_000)
    yield "SQuAD", shardmill.prepare_squad, shardmill.SquadConfig(train_file=path, **bert)
    for title, name, count in (
        ("simplified", "simplified-train", 1000),
        ("original", "original", 600),
    ):
        path = texts.write_pages(data / "nq" / f"{name}.jsonl", home / f"{name}.gz", count)
        yield f"NQ, {title}", shardmill.prepare_nq, shardmill.NqConfig(train_file=path, **bert)
    for task in ("SQA", "WTQ", "WikiSQL", "TabFact"):
        folder = data / "tables" / task.lower()
        config = shardmill.TablesConfig(task_name=task.lower(), data_dir=folder, **bert)
        yield task, shardmill.prepare_tables, config
    path = _write_interactions(data / "tables" / "wtq", home / "tables", bert["tokenizer"])
    config = shardmill.TablesConfig(task_name="pretraining", train_file=path, **bert)
    yield "Tables, pretraining", shardmill.prepare_tables, config
    documents = (one.split("\n") for one in english.read_text().split("\n\n"))
    stories = (json.dumps({"title": one[0], "text": " ".join(one[1:20])}) for one in documents)
    (path := home / "stories.jsonl").write_text("\n".join(stories))
    yield (
        "Headlines",
        shardmill.prepare_headlines,
        shardmill.HeadlinesConfig(train_file=path, **bert),
    )


def _write_interactions(wtq: Path, folder: Path, tokenizer: str) -> str:
    """Returns the pattern of files with WTQ's questions and tables as TAPAS's records."""
    config = shardmill.TablesConfig(
        task_name="wtq",
        data_dir=wtq,
        tokenizer=tokenizer,
        output_dir=folder,
        write_interactions="binary",
    )
    shardmill.prepare_tables(config, shardmill.RunOptions(num_workers=1, progress=False))
    return str(folder / "interactions" / "*")


def main() -> None:
    parser = parser_for(__doc__, ram_gb=4)
    parser.add_argument("--data", type=Path, required=True, help="has corpus/, glue/ and so on")
    arguments = parser.parse_args()
    shown = ["reading", "splitting sentences", "normalizing", "the tokenizer proper"]
    shown += ["word cache and offsets", "finding words", "making examples", "encoding records"]
    shown += ["gzip", "disk", "the rest"]
    print(f"{machine()}\n\n| % of CPU time | {' | '.join(shown)} |\n|---|{'--:|' * len(shown)}")
    with tempfile.TemporaryDirectory(dir=arguments.ram_disk) as home:
        for title, prepare, config in builds(arguments.data, Path(home)):
            seconds = profile(prepare, config)
            shares = (round(100 * seconds[step] / seconds.total()) or "" for step in shown)
            print(f"| {title} | {' | '.join(map(str, shares))} |", flush=True)


if __name__ == "__main__":
    main()
