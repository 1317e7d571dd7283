"""`python -m benchmarks.torch_tapas RUN START OUT`: repeats a run on SQA with `transformers`.

START has the run's first weights, exported for Hugging Face. The batches and the schedule are the
run's own, and the last model goes to OUT.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
import transformers

import shardmill


def main() -> None:
    run, start, out = map(Path, sys.argv[1:])
    described = json.loads((run / "run.json").read_text())
    config, updates = described["config"], described["updates"]
    torch.manual_seed(config["random_seed"])
    model = transformers.TapasForQuestionAnswering.from_pretrained(start).train()
    groups = [
        {"params": [one for one in model.parameters() if (one.ndim > 1) == decayed]}
        | {"weight_decay": config["weight_decay"] * decayed}
        for decayed in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, config["learning_rate"], eps=config["adam_epsilon"])
    warmup = round(config["warmup_proportion"] * updates)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warmup, updates)
    batches = shardmill.open_dataset(described["data_dir"]).torch_dataset(
        "train",
        config["train_batch_size"],
        seed=config["random_seed"],
        epochs=None,
        length_buckets=True,
    )
    for _, batch in zip(range(updates), batches, strict=False):
        del batch["example_weight"]
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config["max_grad_norm"])
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(shutil.copytree(start, out, dirs_exist_ok=True))


if __name__ == "__main__":
    main()
