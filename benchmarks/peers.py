"""Other ways to tokenize a corpus, each as a program: `PEER TEXT TOKENIZER SCRATCH`.

The three tokenizers take their file, run on one thread, and print the CPU-seconds of their calls
alone. The two pipelines take a folder with a `tokenizer.json`, and have two processes. They find
the text's documents beside it, as JSON Lines in two files.
"""

import itertools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

BATCH = 1000


def _time_calls(text: Path, encode: Callable[[list[str]], object]) -> None:
    seconds = 0.0
    with text.open(encoding="utf-8") as stream:
        while lines := list(itertools.islice(stream, BATCH)):
            started = time.process_time()
            encode(lines)
            seconds += time.process_time() - started
    print(seconds)


def sentencepiece(text: Path, tokenizer: Path, scratch: Path) -> None:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_file=str(tokenizer))
    _time_calls(text, lambda lines: model.encode(lines, num_threads=1))


def tokie(text: Path, tokenizer: Path, scratch: Path) -> None:
    from tokie import Tokenizer

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # It has a thread for each core.
    model = Tokenizer.from_json(str(tokenizer))
    _time_calls(text, lambda lines: model.encode_batch_flat(lines, add_special_tokens=False))


def gigatoken(text: Path, tokenizer: Path, scratch: Path) -> None:
    from gigatoken import Tokenizer

    model = Tokenizer.from_json(tokenizer.read_text(encoding="utf-8"))
    _time_calls(text, lambda lines: model.encode_batch(lines, parallel=False))


def datatrove(text: Path, tokenizer: Path, scratch: Path) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    steps = [
        JsonlReader(f"{text}.documents"),
        DocumentTokenizer(str(scratch / "out"), str(tokenizer / "tokenizer.json")),
    ]
    LocalPipelineExecutor(steps, 2, 2, logging_dir=str(scratch / "logs"), start_method="fork").run()


def datasets(text: Path, tokenizer: Path, scratch: Path) -> None:
    from datasets import Dataset
    from transformers import PreTrainedTokenizerFast

    fast = PreTrainedTokenizerFast(tokenizer_file=str(tokenizer / "tokenizer.json"))
    paths = sorted(map(str, Path(f"{text}.documents").iterdir()))
    Dataset.from_json(paths, cache_dir=str(scratch)).map(
        lambda rows: fast(rows["text"], return_attention_mask=False, return_token_type_ids=False),
        batched=True,
        batch_size=BATCH // 10,
        num_proc=2,
        remove_columns="text",
    )


if __name__ == "__main__":
    os.environ |= {"HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
    peers = {peer.__name__: peer for peer in (sentencepiece, tokie, gigatoken, datatrove, datasets)}
    peers[sys.argv[1]](*map(Path, sys.argv[2:]))
