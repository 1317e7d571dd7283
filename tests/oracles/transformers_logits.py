"""The masked LM logits of `transformers`, at every 16th position and every 499th piece.

It answers with both of its attention kernels, whose difference shows how far float32 rounds.
"""

import json
import sys

import torch
import transformers


@torch.no_grad()
def logits(folder, examples, kernel):
    model, loading = transformers.AutoModelForMaskedLM.from_pretrained(
        folder, output_loading_info=True, attn_implementation=kernel
    )
    assert not loading["missing_keys"]
    return [model.eval()(torch.tensor([ids])).logits[0, ::16, ::499].tolist() for ids in examples]


request = json.load(sys.stdin)
print(json.dumps([logits(**request, kernel=kernel) for kernel in ("sdpa", "eager")]))
