"""Other ways to tokenize a corpus, each as a program: `PEER TEXT TOKENIZER SCRATCH`.

`TOKENIZER` is a folder with `spiece.model` and `tokenizer.json`. The text's documents are beside
it, as JSON Lines in two files, so that neither pipeline has to find them. Each has two processes.
"""

import itertools
import os
import sys
import time
from pathlib import Path

BATCH = 1000


def sentencepiece(text: Path, tokenizer: Path, scratch: Path) -> None:
    """Prints the CPU-seconds of the library's calls alone: it reads and writes nothing."""
    from sentencepiece import SentencePieceProcessor

    model, seconds = SentencePieceProcessor(model_file=str(tokenizer / "spiece.model")), 0.0
    with text.open(encoding="utf-8") as stream:
        while lines := list(itertools.islice(stream, BATCH)):
            started = time.process_time()
            model.encode(lines, num_threads=1)
            seconds += time.process_time() - started
    print(seconds)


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
    peers = {peer.__name__: peer for peer in (sentencepiece, datatrove, datasets)}
    peers[sys.argv[1]](*map(Path, sys.argv[2:]))
