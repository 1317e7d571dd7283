"""`predict` on the CPU, beside ONNX Runtime on shardmill's own export of the same model."""

import time
from collections.abc import Callable

import numpy as np
from tokenizers import Tokenizer

import shardmill
from benchmarks.measuring import SHARDMILL, measure
from benchmarks.speed.bench import Bench, Rows, row

MODEL, BATCH, TEXTS = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", 32, 512


def beside_onnxruntime(bench: Bench) -> Rows:
    import onnxruntime

    folder = bench.home / "onnx"
    measure(
        [*SHARDMILL, "export", f"--model_dir={MODEL}", "--format=onnx", f"--output_dir={folder}"]
    )
    lines = (bench.data / "glue" / "SST-2" / "dev.tsv").read_text().splitlines()[1 : TEXTS + 1]
    texts = [line.split("\t")[0] for line in lines]
    model, options = shardmill.load_model(MODEL), onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # It costs CPU time.
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    by_length = sorted(texts, key=lambda text: len(tokenizer.encode(text)))
    tokenizer.enable_padding()

    def theirs(ordered: list[str]) -> None:
        for start in range(0, TEXTS, BATCH):
            found = tokenizer.encode_batch(ordered[start : start + BATCH])
            ids, mask = [one.ids for one in found], [one.attention_mask for one in found]
            session.run(None, {"input_ids": np.array(ids), "attention_mask": np.array(mask)})

    def rate(run: Callable[[], object]) -> Callable[[], float]:
        def timed() -> float:
            started = time.process_time()
            run()
            return TEXTS / (time.process_time() - started)

        return timed

    runs = lambda: model.predict(texts), lambda: theirs(texts), lambda: theirs(by_length)
    ours, plain, ordered = bench.in_turns(*map(rate, runs))
    yield row("`predict` with DistilBERT", ours, "`onnxruntime`", plain, "texts")
    yield row("The same", ours, "`onnxruntime`, given the texts by length", ordered, "texts")
