"""The masked LM logits of `transformers`, at every 16th position and every 499th piece."""

import json
import sys

import torch
import transformers


@torch.no_grad()
def logits(folder, examples):
    model, loading = transformers.AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"]
    return [model.eval()(torch.tensor([ids])).logits[0, ::16, ::499].tolist() for ids in examples]


print(json.dumps(logits(**json.load(sys.stdin))))
