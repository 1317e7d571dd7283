"""Trains a classifier with `transformers` on stored batches: `MODEL BATCHES.npz`.

Prints the examples a second, leaving out the first batches.
"""

import sys
import time

import numpy as np
import torch
import transformers

WARM_UP = 20


def main() -> None:
    name, path = sys.argv[1:]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).train()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, eps=1e-6, fused=True)
    stored = np.load(path)
    names = ("input_ids", "input_mask", "segment_ids", "label_ids")
    batches = list(zip(*(torch.tensor(stored[name]).long() for name in names), strict=True))
    for number, (ids, mask, segments, labels) in enumerate(batches):
        if number == WARM_UP:
            started = time.monotonic()
        length = int(mask.sum(axis=1).max())
        inputs = (rows[:, :length] for rows in (ids, mask, segments))
        model(*inputs, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    print(len(labels) * (len(batches) - WARM_UP) / (time.monotonic() - started))


if __name__ == "__main__":
    main()
