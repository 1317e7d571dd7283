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
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks.first_words import first_words_scores
from benchmarks.recipe_steps import EXAMPLES, output_of, run, scores_of, trained

_INPUTS = {
    "glue_data": "glue",
    "squad_data": "squad",
    "wnut17": "ner/wnut17",
    "goemotions": "multilabel/goemotions",
    "openbookqa": "choice/openbookqa",
    "selqa": "retrieval/selqa",
    "wikinews": "headlines/wikinews",
    "sqa": "tables/sqa",
    "corpus": "corpus",
}
_TINY = "google/bert_uncased_L-2_H-128_A-2"

Scores = Iterator[tuple[str, float]]
"""A title and a score for each model, as it is finished."""
Recipe = Callable[[int], Scores]
"""Takes a seed."""


def _chosen(scores: dict[str, float], *metrics: str, title: str = "") -> Scores:
    return ((f"{title} {metric}".strip(), scores[metric]) for metric in metrics)


def _write_once(name: str, lines: Iterable[bytes]) -> None:
    """A finished dataset refuses an input whose time has changed."""
    if not Path(name).exists():
        Path(name).write_bytes(b"".join(lines))


def _copy_lines(source: str, target: str, count: int) -> None:
    with open(source, "rb") as lines:
        _write_once(target, itertools.islice(lines, count))


def _scored_on_dev(name: str, *metrics: str) -> Recipe:
    def recipe(seed: int) -> Scores:
        run(f"{name}/prepare")
        yield from _chosen(trained(f"{name}/train", seed), *metrics)

    return recipe


def _scored_on_test(name: str, metric: str) -> Recipe:
    def recipe(seed: int) -> Scores:
        run(f"{name}/prepare")
        trained(f"{name}/train", seed)
        yield from _chosen(scores_of(f"{name}/evaluate"), metric, f"baseline/{metric}")

    return recipe


def _in_pytorch(name: str, pattern: str) -> Recipe:
    def recipe(seed: int) -> Scores:
        printed = output_of("benchmarks.torch_text_tasks", name, pattern, seed)
        yield from json.loads(printed.splitlines()[-1]).items()

    return recipe


def glue(seed: int) -> Scores:
    run("glue/prepare")
    yield from _chosen(trained("glue/sst2", seed), "accuracy", title="SST-2")
    yield from _chosen(trained("glue/stsb", seed), "pearson", title="STS-B")
    yield from _chosen(trained("glue/mrpc", seed), "accuracy", "f1", title="MRPC")


def rare_class(seed: int) -> Scores:
    header, *rows = Path("glue_data/SST-2/train.tsv").read_bytes().splitlines(keepends=True)
    negative, positive = ([row for row in rows if row.endswith(end)] for end in (b"0\n", b"1\n"))
    _write_once("rare.tsv", [header, *negative[:500], *positive[:9500]])
    yield from _scored_on_dev("rare_class", "matthews")(seed)


def scratch(seed: int) -> Scores:
    run("scratch/vocab")
    run("scratch/prepare")
    yield from _chosen(trained("scratch/pretrain", seed), "mask_loss", "sentence_accuracy")
    run("scratch/prepare_mrpc", overwrite=True)
    tuned = trained("scratch/train", seed)
    yield from _chosen(tuned, "accuracy", "baseline/accuracy", title="MRPC")


def languages(seed: int) -> Scores:
    run("languages/vocab")
    run("languages/prepare")
    scores = trained("languages/pretrain", seed)
    yield from _chosen(scores, *(name for name in scores if name.startswith("loss/")))


def _split_labels() -> None:
    if not Path("labelled.tsv").exists():
        output_of("examples.keep_labels", "glue_data/SST-2/train.tsv", 2000)
    run("few_labels/prepare")


def few_labels(seed: int) -> Scores:
    _split_labels()
    for name in ("alone", "unlabelled"):
        yield f"accuracy, {name}", trained(f"few_labels/{name}", seed)["accuracy"]


def augmented(seed: int) -> Scores:
    _split_labels()
    yield "accuracy", trained("few_labels/augmented", seed)["accuracy"]


def domain(seed: int) -> Scores:
    _split_labels()
    _copy_lines("labelled.tsv", "fewer.tsv", 201)
    for name in ("prepare", "pretrain", "prepare_labels"):
        run(f"domain/{name}")  # For later seeds, these are already finished.
    yield "200 labels, alone", trained("domain/train", seed, init_checkpoint=_TINY)["accuracy"]
    yield "200 labels, adapted", trained("domain/train", seed)["accuracy"]
    adapted = trained("few_labels/alone", seed, init_checkpoint="adapted")
    yield "2,000 labels, adapted", adapted["accuracy"]


def embeddings(seed: int) -> Scores:
    def on_test(**flags: object) -> float:
        return scores_of("embeddings/evaluate", **flags)["ndcg_at_10"]

    _copy_lines("corpus/en.txt", "sentences.txt", 30_000)
    run("embeddings/prepare")
    trained("embeddings/train", seed)
    yield "ndcg_at_10, alone", on_test()
    trained("embeddings/distill", seed)
    yield "ndcg_at_10, distilled", on_test(model_dir="imitator")
    trained("embeddings/tune", seed)
    yield "ndcg_at_10, distilled and fine-tuned", on_test(model_dir="small_embedder")


def headlines(seed: int) -> Scores:
    run("headlines/prepare")
    trained("headlines/train", seed)
    own = scores_of("headlines/evaluate")
    for name, score in first_words_scores(Path("wikinews/test.jsonl")).items():
        if "/" not in name:
            yield from ((name, own[name]), (f"{name}, first words", score))


def sqa(seed: int) -> Scores:
    run("sqa/prepare")
    yield "accuracy", trained("sqa/train", seed)["question_accuracy"]


def sqa_peer(seed: int) -> Scores:
    """Trains `transformers`' TAPAS from our first weights, on our batches."""
    yield from sqa(seed)
    trained("sqa/train", seed, output_dir="start", learning_rate=0, num_train_epochs=1e-6)
    export = ("--format=huggingface", "--output_dir=exported", "--overwrite")
    output_of("shardmill", "export", "--model_dir=start", *export)
    output_of("benchmarks.torch_tapas", "sqa_run", "exported", "peer")
    scores = output_of("shardmill", "evaluate", "--model_dir=peer", "--data_dir=sqa_data")
    yield "accuracy, transformers", json.loads(scores)["question_accuracy"]


RECIPES: dict[str, Recipe] = {
    "albert": _scored_on_dev("albert", "accuracy", "f1"),
    "distilroberta": _scored_on_dev("distilroberta", "accuracy", "f1"),
    "squad": _scored_on_dev("squad", "exact_match", "f1"),
    "wnut": _scored_on_test("wnut", "f1"),
    "goemotions": _scored_on_test("goemotions", "micro_f1"),
    "openbookqa": _scored_on_test("openbookqa", "accuracy"),
    **{one.__name__: one for one in (glue, rare_class, scratch, languages, few_labels, augmented)},
    **{one.__name__: one for one in (domain, embeddings, headlines, sqa)},
    "wnut_peer": _in_pytorch("wnut", "wnut17/{}.conll"),
    "goemotions_peer": _in_pytorch("goemotions", "goemotions/{}.tsv"),
    "openbookqa_peer": _in_pytorch("openbookqa", "openbookqa/{}.jsonl"),
    "embeddings_peer": _in_pytorch("embeddings", "selqa/{}.jsonl"),
    "sqa_peer": sqa_peer,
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
