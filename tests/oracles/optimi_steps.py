"""A weight after some steps of optimi's StableAdamW, which ModernBERT was trained with."""

import json
import sys

import torch
from optimi import StableAdamW

request = json.load(sys.stdin)
weight = torch.nn.Parameter(torch.tensor(request["start"]))
optimizer = StableAdamW([weight], 0.05, betas=(0.9, 0.98), weight_decay=0.1, eps=1e-6, triton=False)
for gradient in request["gradients"]:
    weight.grad = torch.tensor(gradient)
    optimizer.step()
print(json.dumps(weight.tolist()))
