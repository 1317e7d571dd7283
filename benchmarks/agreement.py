"""Whether every task and family trains alike on other devices, in other layouts and precisions.

First make the datasets and the runs on one CPU device, with `--prepare --data=DIR`. The comparison
needs JAX, but neither Beam nor a network.
"""

import argparse
import concurrent.futures
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import SHARDMILL, measure

TOKENIZER = "google-bert/bert-base-uncased"
TEXT = "prepare_pretraining --input_file={data}/corpus/de.txt --masking=dynamic --dev_fraction=0.1"
DATASETS = {
    "padded": TEXT,
    "packed": f"{TEXT} --pack",
    "pairs of sentences": "prepare_glue --task_name=RTE --data_dir={data}/glue",
    "regression": "prepare_glue --task_name=STS-B --data_dir={data}/glue",
    "several labels": "prepare_classification --multi_label --text_columns=0 --label_column=1 "
    "--train_file={data}/multilabel/goemotions/dev.tsv --dev_fraction=0.1",
    "tagging": "prepare_tagging --train_file={data}/ner/wnut17/dev.conll --dev_fraction=0.1",
    "choice": "prepare_choice --train_file={data}/choice/openbookqa/dev.jsonl --dev_fraction=0.1",
    "embeddings": "prepare_pairs --train_file={data}/retrieval/selqa/dev.jsonl --dev_fraction=0.1",
    "SQuAD": "prepare_squad --train_file={data}/squad/xquad/xquad.de.json "
    "--dev_file={data}/squad/xquad/xquad.en.json",
    "Natural Questions": "prepare_nq --train_file={data}/nq/simplified-train.jsonl "
    "--dev_file={data}/nq/simplified-train.jsonl",
    "tables": "prepare_tables --task_name=sqa --data_dir={data}/tables/sqa --max_seq_length=256 "
    "--train_file={data}/tables/sqa/random-split-1-dev.tsv "
    "--dev_file={data}/tables/sqa/random-split-1-dev.tsv",
    "aggregation": "prepare_tables --task_name=wtq --data_dir={data}/tables/wtq "
    "--max_seq_length=256 --drop_rows_to_fit",
    "entailment": "prepare_tables --task_name=tabfact --data_dir={data}/tables/tabfact "
    "--train_file={data}/tables/tabfact/tokenized_data/test_examples.json "
    "--dev_file={data}/tables/tabfact/tokenized_data/val_examples.json "
    "--max_seq_length=256 --drop_rows_to_fit",
    "table pretraining": "prepare_tables --task_name=pretraining --max_seq_length=128 "
    "--train_file={data}/tables/tapas_testdata/pretrain_interactions.txtpb "
    "--dev_file={data}/tables/tapas_testdata/pretrain_interactions.txtpb",
    "headlines": "prepare_headlines --train_file={data}/headlines/wikinews/dev.jsonl "
    "--dev_file={data}/headlines/wikinews/test.jsonl --len_passage=128 --max_num_articles=1",
}
RUNS = [
    *((name, "bert-tiny", 0.1) for name in DATASETS),
    ("padded", "albert-tiny", 0),
    ("packed", "roberta-tiny", 0.1),
    ("padded", "modernbert-tiny", 0),
    ("packed", "modernbert-tiny", 0),
    ("packed", "modernbert-tiny", 0.1),
]
VARIANTS = {
    "float32": {},
    "bfloat16": {"precision": "mixed_bfloat16"},
    "float16": {"precision": "mixed_float16"},
    "2-devices": {"num_replicas": 2},
    "8-devices": {"num_replicas": 8},
    "2-processes": {"processes": 2, "shard_state": True},
}
# The runs share an accelerator, and multiply float32 without TF32.
ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_DEFAULT_MATMUL_PRECISION": "highest"}


def run_processes(command: list[str], count: int, environment: dict[str, str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{server.getsockname()[1]}"}

    def run(number: int) -> None:
        place = cluster | {"JAX_NUM_PROCESSES": str(count), "JAX_PROCESS_ID": str(number)}
        variables = os.environ | environment | (place if count > 1 else {})
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")

    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        list(pool.map(run, range(count)))


def train(folder: Path, run: tuple[str, str, float], variant: str, platforms: str) -> dict:
    """Returns the losses and gradient norms of ten updates, and the dev loss after them."""
    with tempfile.TemporaryDirectory() as output:
        flags = {"data_dir": folder / run[0], "model_config": run[1], "dropout": run[2]}
        flags |= {"num_train_steps": 10, "log_steps": 1, "learning_rate": 1e-3, "engine": "jax"}
        flags |= {"train_batch_size": 8, "length_buckets": False, "max_eval_examples": 32}
        flags |= {"output_dir": output, **VARIANTS[variant]}
        count = flags.pop("processes", 1)
        command = [*SHARDMILL, "train", *(f"--{name}={value}" for name, value in flags.items())]
        run_processes(command, count, ENVIRONMENT | {"JAX_PLATFORMS": platforms})
        lines = list(map(json.loads, Path(output, "metrics.jsonl").read_text().splitlines()))
    found = {name: [line[name] for line in lines] for name in ("loss", "gradient_norm")}
    return found | {"dev loss": [lines[-1]["eval"]["loss"]]}


def prepare(data: Path, folder: Path) -> None:
    for name, command in DATASETS.items():
        arguments = [word.format(data=data) for word in command.split()]
        common = (f"--tokenizer={TOKENIZER}", "--compression=gzip", "--overwrite")
        measure([*SHARDMILL, *arguments, *common, f"--output_dir={folder / name}"])
    on_cpu = {str(run): train(folder, run, "float32", "cpu") for run in RUNS}
    (folder / "cpu.json").write_text(json.dumps(on_cpu))


def differences(expected: dict, found: dict) -> str:
    gaps = {name: np.abs(np.subtract(found[name], own)) for name, own in expected.items()}
    gaps["gradient_norm"] /= expected["gradient_norm"]
    return ", ".join(f"{gap.max():.0e}" for gap in gaps.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=Path, required=True)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--data", type=Path, help="the folder of the optional test data")
    parser.add_argument("--platforms", default="cpu", help="as JAX_PLATFORMS: cuda,cpu for a GPU")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    arguments = parser.parse_args()
    folder, variants = arguments.datasets, arguments.variants
    if arguments.prepare and not arguments.data:
        parser.error("--prepare needs --data")
    if arguments.prepare:
        return prepare(arguments.data, folder)
    on_cpu = json.loads((folder / "cpu.json").read_text())
    print("The largest differences in the loss, the gradient's norm (relative) and the dev loss:\n")
    print(f"| data | model | dropout | {' | '.join(variants)} |")
    print("|---" * (3 + len(variants)) + "|")
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        started = [
            [pool.submit(train, folder, run, variant, arguments.platforms) for variant in variants]
            for run in RUNS
        ]
        for run, results in zip(RUNS, started, strict=True):
            cells = (
                "failed" if one.exception() else differences(on_cpu[str(run)], one.result())
                for one in results
            )
            print(f"| {' | '.join(map(str, (*run, *cells)))} |", flush=True)
    if failures := [str(one.exception()) for own in started for one in own if one.exception()]:
        raise SystemExit("\n".join(failures))
    return None


if __name__ == "__main__":
    main()
