"""Trains four of the recipes with `transformers` and `sentence-transformers`.

It reads the raw files itself, keeps its last model, and scores it on the test split.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import yaml
from seqeval.metrics import f1_score as entity_f1
from sklearn.metrics import f1_score

from benchmarks.recipe_steps import config_path
from shardmill.tasks.multi_label.metrics import tuned_thresholds

Rows = Sequence[Any]
Inputs = Callable[[Rows], dict[str, Any]]
RECIPE, PATTERN, SEED = sys.argv[1:]
CONFIG = yaml.safe_load(config_path(f"{RECIPE}/train").read_text())
MODEL, LENGTH, BATCH = CONFIG["init_checkpoint"], 128, 32
TOKENIZER = transformers.AutoTokenizer.from_pretrained(MODEL)
PADDED: dict[str, Any] = {
    "padding": True,
    "truncation": True,
    "max_length": LENGTH,
    "return_tensors": "pt",
}


def lines_of(split: str) -> list[str]:
    return Path(PATTERN.format(split)).read_text().strip().split("\n")


def fit(model: Any, rows: Rows, loss_of: Callable[[Rows], Any]) -> None:
    epochs, rate = CONFIG["num_train_epochs"], float(CONFIG["learning_rate"])
    groups = [
        {
            "params": [p for p in model.parameters() if (p.ndim > 1) == decays],
            "weight_decay": 0.01 * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, rate, eps=1e-6, fused=True)
    batches = torch.utils.data.DataLoader(rows, BATCH, shuffle=True, collate_fn=list)  # type: ignore[arg-type,var-annotated]
    steps = epochs * len(batches)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    for batch in (batch for _ in range(epochs) for batch in batches):
        loss_of(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()


@torch.no_grad()
def outputs(model: Any, rows: Rows, inputs_of: Inputs) -> Iterator[tuple[Any, Any]]:
    for at in range(0, len(rows), BATCH):
        inputs = inputs_of(rows[at : at + BATCH])
        yield from zip(inputs["labels"].numpy(), model(**inputs).logits.numpy(), strict=True)


def wnut() -> dict[str, float]:
    def sentences(split: str) -> Rows:
        blocks = "\n".join(map(str.strip, lines_of(split))).split("\n\n")
        return [[line.split("\t") for line in block.split("\n")] for block in blocks]

    def inputs_of(rows: Rows) -> dict[str, Any]:
        inputs = TOKENIZER(
            [[word for word, _ in row] for row in rows], is_split_into_words=True, **PADDED
        )
        labels = torch.full_like(inputs["input_ids"], -100)
        for number, row in enumerate(rows):
            for place, (_, tag) in enumerate(row):
                if span := inputs.word_to_tokens(number, place):
                    labels[number, span.start] = names.index(tag)
        return {**inputs, "labels": labels}

    train = sentences("train")
    names = sorted({tag for row in train for _, tag in row})
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        MODEL, num_labels=len(names)
    )
    fit(model, train, lambda rows: model(**inputs_of(rows)).loss)
    pairs = [
        (ids[ids >= 0], logits[ids >= 0].argmax(1))
        for ids, logits in outputs(model, sentences("test"), inputs_of)
    ]
    true, guessed = ([[names[n] for n in ids] for ids in own] for own in zip(*pairs, strict=True))
    return {"peer": entity_f1(true, guessed)}


def goemotions() -> dict[str, float]:
    def inputs_of(lines: Rows) -> dict[str, Any]:
        texts, listed, _ = zip(*(line.split("\t") for line in lines), strict=True)
        labels = [[float(str(n) in own.split(",")) for n in range(28)] for own in listed]
        return {**TOKENIZER(list(texts), **PADDED), "labels": torch.tensor(labels)}

    def predicted(split: str) -> tuple[Any, Any]:
        true, logits = map(np.array, zip(*outputs(model, lines_of(split), inputs_of), strict=True))
        return true > 0, 1 / (1 + np.exp(-logits))

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL, num_labels=28, problem_type="multi_label_classification"
    )
    shares = inputs_of(lines_of("train"))["labels"].mean(0)
    weighted = torch.nn.BCEWithLogitsLoss(pos_weight=(1 - shares) / shares)

    def loss_of(rows: Rows) -> Any:
        labels = (inputs := inputs_of(rows)).pop("labels")
        return weighted(model(**inputs).logits, labels)

    fit(model, lines_of("train"), loss_of)
    true, chances = predicted("test")
    return {"peer": f1_score(true, chances >= tuned_thresholds(*predicted("dev")), average="micro")}


def openbookqa() -> dict[str, float]:
    def inputs_of(lines: Rows) -> dict[str, Any]:
        rows = list(map(json.loads, lines))
        pairs = [
            (row["question"]["stem"], one["text"])
            for row in rows
            for one in row["question"]["choices"]
        ]
        inputs = {n: own.view(len(rows), 4, -1) for n, own in TOKENIZER(pairs, **PADDED).items()}
        return inputs | {"labels": torch.tensor(["ABCD".index(row["answerKey"]) for row in rows])}

    model = transformers.AutoModelForMultipleChoice.from_pretrained(MODEL)
    fit(model, lines_of("train"), lambda rows: model(**inputs_of(rows)).loss)
    found = outputs(model, lines_of("test"), inputs_of)
    return {"peer": float(np.mean([label == logits.argmax() for label, logits in found]))}


def embeddings() -> dict[str, float]:
    from sentence_transformers import SentenceTransformer, evaluation, losses  # type: ignore[attr-defined]

    def loss_of(rows: Rows) -> Any:
        triples = ((row["query"], row["positive"], row["negatives"][0]) for row in rows)
        return loss([model.tokenize(list(own)) for own in zip(*triples, strict=True)], None)

    model = SentenceTransformer(MODEL)
    model.max_seq_length, loss = LENGTH, losses.MultipleNegativesRankingLoss(model)
    train, test = (list(map(json.loads, lines_of(split))) for split in ("train", "test"))
    ranking = evaluation.InformationRetrievalEvaluator(
        {row["query"]: row["query"] for row in test},
        {text: text for row in test for text in (row["positive"], *row["negatives"])},
        {row["query"]: {row["positive"]} for row in test},
    )
    before = ranking(model)["cosine_ndcg@10"]
    fit(model, train, loss_of)
    return {"peer": ranking(model)["cosine_ndcg@10"], "starting model": before}


transformers.set_seed(int(SEED))
print(json.dumps(globals()[RECIPE]()))
