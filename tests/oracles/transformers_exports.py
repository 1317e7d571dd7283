"""What `transformers` makes of exported folders, with their own tokenizers."""

import json
import sys

import pandas as pd
import torch
import transformers

_COLUMNS = 64  # Of a whole vocabulary's logits, these are enough.


@torch.no_grad()
def answer(folder, first, second):
    config = transformers.AutoConfig.from_pretrained(folder)
    kind = getattr(transformers, config.architectures[0])
    model, loading = kind.from_pretrained(folder, output_loading_info=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if config.model_type == "tapas":
        table = pd.DataFrame(second[1:], columns=second[0], dtype=object)
        inputs = tokenizer(table=table, queries=[first], return_tensors="pt")
    else:
        inputs = tokenizer(first, second, return_tensors="pt")
    outputs = model.eval()(**inputs)
    return {
        "missing": sorted(loading["missing_keys"]),
        "labels": list(config.id2label.values()),
        "inputs": {name: value.tolist() for name, value in inputs.items()},
        "outputs": {name: value[..., :_COLUMNS].tolist() for name, value in outputs.items()},
    }


print(json.dumps([answer(*case) for case in json.load(sys.stdin)["cases"]]))
