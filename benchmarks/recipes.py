"""Runs the recipes in examples/recipes with several seeds, each beside what it must beat."""

import argparse
import collections
import contextlib
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.first_words import first_words_scores
from benchmarks.text_tasks import output_of

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_INPUTS = {
    "glue_data": "glue",
    "selqa": "retrieval/selqa",
    "wikinews": "headlines/wikinews",
    "sqa": "tables/sqa",
    "en.txt": "corpus/en.txt",
}

Scores = Iterator[tuple[str, float]]
"""A title and a score for each model, as it is finished."""


def run(name: str, **flags: object) -> str:
    """Runs a config file with the command that its first line names."""
    path = EXAMPLES / "recipes" / f"{name}.yaml"
    command = path.read_text().partition("\n")[0].removeprefix("# shardmill ")
    given = (f"--{flag}={value}" for flag, value in flags.items())
    return output_of("shardmill", command, f"--config={path}", *given)


def trained(name: str, seed: int, **flags: object) -> dict[str, float]:
    return dict(json.loads(run(name, random_seed=seed, overwrite=True, **flags)))


def _split_labels() -> None:
    if not Path("labelled.tsv").exists():
        output_of("examples.keep_labels", "glue_data/SST-2/train.tsv", 2000)
    run("few_labels/prepare")


def few_labels(seed: int) -> Scores:
    _split_labels()
    for name in ("alone", "unlabelled", "augmented"):
        yield f"accuracy, {name}", trained(f"few_labels/{name}", seed)["accuracy"]


def domain(seed: int) -> Scores:
    _split_labels()
    run("domain/prepare")
    run("domain/pretrain", random_seed=1)  # For later seeds, this run is already finished.
    yield "accuracy", trained("few_labels/alone", seed, init_checkpoint="adapted")["accuracy"]


def embeddings(seed: int) -> Scores:
    def on_test(**flags: object) -> float:
        return float(json.loads(run("embeddings/evaluate", **flags))["ndcg_at_10"])

    with open("en.txt", "rb") as lines:
        Path("sentences.txt").write_bytes(b"".join(itertools.islice(lines, 30_000)))
    run("embeddings/prepare")
    trained("embeddings/train", seed)
    yield "ndcg_at_10, alone", on_test()
    trained("embeddings/distill", seed)
    yield "ndcg_at_10, distilled", on_test(model_dir="imitator")
    trained("embeddings/train", seed, init_checkpoint="imitator")
    yield "ndcg_at_10, distilled and fine-tuned", on_test()


def headlines(seed: int) -> Scores:
    run("headlines/prepare")
    trained("headlines/train", seed)
    own = json.loads(run("headlines/evaluate"))
    for name, score in first_words_scores(Path("wikinews/test.jsonl")).items():
        if "/" not in name:
            yield from ((name, own[name]), (f"{name}, first words", score))


def sqa(seed: int) -> Scores:
    run("sqa/prepare")
    yield "accuracy", trained("sqa/train", seed)["question_accuracy"]
    trained("sqa/train", seed, output_dir="start", learning_rate=0, num_train_epochs=1e-6)
    export = ("--format=huggingface", "--output_dir=exported", "--overwrite")
    output_of("shardmill", "export", "--model_dir=start", *export)
    output_of("benchmarks.torch_tapas", "sqa_run", "exported", "peer")
    scores = output_of("shardmill", "evaluate", "--model_dir=peer", "--data_dir=sqa_data")
    yield "accuracy, transformers", json.loads(scores)["question_accuracy"]


RECIPES: dict[str, Callable[[int], Scores]] = {
    one.__name__: one for one in (few_labels, domain, embeddings, headlines, sqa)
}


def measure(name: str, seeds: list[int]) -> None:
    found = collections.defaultdict(list)
    for seed in seeds:
        started = time.perf_counter()
        for title, score in RECIPES[name](seed):
            found[title].append(score)
            seconds, started = time.perf_counter() - started, time.perf_counter()
            print(f"{name}, seed {seed}: {title} {score:.4f}, in {seconds:.0f} s", flush=True)
    for title, scores in found.items():
        spread = statistics.stdev(scores) if len(scores) > 1 else 0
        print(f"{name}: {title} {statistics.mean(scores):.4f} ± {spread:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--work", type=Path, help="a folder that keeps the datasets and the runs")
    flags = parser.parse_args()
    os.environ["PYTHONPATH"] = str(EXAMPLES.parent)
    data = flags.data.resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(flags.work or scratch):
        for name, place in _INPUTS.items():
            if not Path(name).exists():
                Path(name).symlink_to(data / place)
        for name in flags.only:
            measure(name, flags.seeds)


if __name__ == "__main__":
    main()
