"""The hidden states and attention scores that `transformers` computes, without any padding."""

import json
import sys

import torch
import transformers


def workings(folder, examples):
    model, seen = transformers.AutoModel.from_pretrained(folder).eval(), []
    for name, module in model.named_modules():
        if name.endswith(("query", "key")):
            module.register_forward_hook(lambda _, __, out: seen.append(out[0]))
    for ids in examples:
        seen.clear()
        states = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
        heads = [rows.reshape(len(ids), model.config.num_attention_heads, -1) for rows in seen]
        scores = [
            torch.einsum("fhd,thd->hft", query, key) / query.shape[2] ** 0.5
            for query, key in zip(heads[::2], heads[1::2], strict=True)
        ]
        yield {"states": [s[0].tolist() for s in states], "scores": [s.tolist() for s in scores]}


if __name__ == "__main__":
    request = json.load(sys.stdin)
    print(json.dumps([list(workings(one, request["examples"])) for one in request["folders"]]))
