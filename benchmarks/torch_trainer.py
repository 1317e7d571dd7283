"""Trains a `transformers` model on a dataset, and prints its examples and real tokens a second.

The batches are on the device before the clock starts, each cut to its longest example. On a GPU it
uses bfloat16, SDPA and `torch.compile`.
"""

import argparse
import itertools
import json
import time

import torch
import transformers

import shardmill

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def batches_of(data, arguments):
    dataset = data.torch_dataset(
        "train", arguments.batch_size, epochs=None, length_buckets=arguments.length_buckets
    )
    for batch in itertools.islice(dataset, arguments.updates):
        longest = -(-int(batch["attention_mask"].sum(1).max()) // 8) * 8
        names = (*TOKEN_INPUTS, "labels", "next_sentence_label")
        own = {name: batch[name] for name in names if name in batch}
        own = {name: rows[:, :longest] if rows.ndim > 1 else rows for name, rows in own.items()}
        yield {name: rows.contiguous().to(DEVICE) for name, rows in own.items()}


def make_model(data, checkpoint):
    """Without a checkpoint, it is BERT-base with random weights."""
    kind = transformers.BertForSequenceClassification
    if data.manifest["task"] == "pretraining":
        kind = transformers.BertForPreTraining
    if checkpoint:
        return kind.from_pretrained(checkpoint)
    return kind._from_config(transformers.BertConfig(), attn_implementation="sdpa")


def seconds_for(batches, model, optimizer):
    started = time.monotonic()
    for batch in batches:
        with torch.autocast("cuda", torch.bfloat16, enabled=ON_GPU):
            loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    loss.item()  # Waits for the device.
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--init_checkpoint")
    parser.add_argument("--batch_size", type=int, required=True)
    parser.add_argument("--updates", type=int, required=True)
    parser.add_argument("--length_buckets", action="store_true")
    arguments = parser.parse_args()
    data = shardmill.open_dataset(arguments.data_dir)
    batches, model = list(batches_of(data, arguments)), make_model(data, arguments.init_checkpoint)
    model = torch.compile(model.cuda()) if ON_GPU else model
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-4, eps=1e-6, fused=True)
    one_of_each_shape = {batch["input_ids"].shape: batch for batch in batches}
    seconds_for([*one_of_each_shape.values(), *batches[:5]], model, optimizer)
    seconds = seconds_for(batches, model, optimizer)
    examples = sum(len(batch["input_ids"]) for batch in batches)
    tokens = sum(int(batch["attention_mask"].sum()) for batch in batches)
    print(json.dumps({"examples": examples / seconds, "tokens": tokens / seconds}))


if __name__ == "__main__":
    main()
