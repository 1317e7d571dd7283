"""For each line that it reads, prints the CPU-seconds of builds: `TASK VOCAB OUT FOLDER...`.

It uses only the API of version 0.1.0.
"""

import shutil
import sys
import time
import uuid
from pathlib import Path

import shardmill

task, vocab, output, *folders = sys.argv[1:]


def seconds(folder: str) -> float:
    shutil.rmtree(output, ignore_errors=True)
    # With a vocabulary of its own, no build finds its words in the cache of the one before.
    own = Path(f"{output}.vocab.txt")
    own.write_bytes(Path(vocab).read_bytes() + f"[{uuid.uuid4()}]\n".encode())
    settings = {"task_name": task, "data_dir": folder, "tokenizer": own, "output_dir": output}
    options, started = shardmill.RunOptions(num_workers=1, progress=False), time.process_time()
    shardmill.prepare_tables(shardmill.TablesConfig(**settings), options)
    return time.process_time() - started


for _ in sys.stdin:
    print(*map(seconds, folders), flush=True)
