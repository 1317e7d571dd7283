"""`python -m benchmarks.serving --sst2=FOLDER`: the latency and throughput of `serve`."""

import argparse
import concurrent.futures
import contextlib
import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import SHARDMILL, machine, measure

TINY = "google/bert_uncased_L-2_H-128_A-2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def latencies(port: int, texts: list[str]) -> list[float]:
    """One client asks for one text after another, on one connection."""
    seconds = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
        for text in texts:
            body, started = json.dumps({"instances": [{"text": text}]}).encode(), time.monotonic()
            client.request("POST", "/v1/models/default:predict", body)
            if b"probabilities" not in (reply := client.getresponse().read()):
                raise SystemExit(f"A request failed: {reply!r}")
            seconds.append(time.monotonic() - started)
    return seconds


def load(port: int, texts: list[str], clients: int) -> str:
    started = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(clients) as pool:
        shares = pool.map(lambda n: latencies(port, texts[n::clients]), range(clients))
        cuts = statistics.quantiles([one for share in shares for one in share], n=100)
    rate = len(texts) / (time.monotonic() - started)
    return f"{clients} | {1000 * cuts[49]:,.0f} | {1000 * cuts[98]:,.0f} | {rate:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sst2", type=Path, required=True)
    folder = parser.parse_args().sst2
    texts = [line.split("\t")[0] for line in (folder / "dev.tsv").read_text().splitlines()[1:]]
    print(machine())
    print("\n| model | clients | median ms | 99th percentile | requests a second |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        data, tuned = f"{scratch}/data", f"{scratch}/run"
        flags = (f"--data_dir={folder}", f"--tokenizer={TINY}", f"--output_dir={data}")
        measure([*SHARDMILL, "prepare_glue", "--task_name=SST-2", *flags])
        flags = (f"--data_dir={data}", f"--init_checkpoint={TINY}", f"--output_dir={tuned}")
        measure([*SHARDMILL, "train", "--num_train_steps=20", *flags])
        for name, model in (("BERT-Tiny", tuned), ("DistilBERT", DISTILBERT)):
            command = [*SHARDMILL, "serve", f"--model_dir={model}", "--port=0"]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
                try:
                    found = (re.search(r"127.0.0.1:(\d+)", line) for line in server.stderr)
                    port = int(next(filter(None, found))[1])
                    for clients in (1, 16):
                        load(port, texts, clients)  # Each shape is compiled at its first use.
                        print(f"| {name} | {load(port, texts, clients)} |", flush=True)
                finally:
                    server.terminate()


if __name__ == "__main__":
    main()
