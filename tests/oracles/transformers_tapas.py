"""What `transformers`' TAPAS models compute from small random weights, which are saved too."""

import json
import sys

import numpy as np
import torch
import transformers

TYPES = (
    "segment_ids column_ids row_ids prev_label_ids column_ranks inv_column_ranks numeric_relations"
)
SMALL = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}


def outputs(head, settings, folder, features):
    """Each example goes alone and unpadded, since padding has a say in the empty column's logit."""
    torch.manual_seed(0)
    model = getattr(transformers, head)(transformers.TapasConfig(**SMALL, **settings)).eval()
    for weight in model.parameters():  # Fresh biases and norms would hide a mix-up.
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    results, columns = [], dict(np.load(features, allow_pickle=False))
    for example, mask in enumerate(columns["input_mask"]):
        own = {n: torch.tensor(c[example : example + 1, : mask.sum()]) for n, c in columns.items()}
        given = {"token_type_ids": torch.stack([own[name] for name in TYPES.split()], -1)}
        if head == "TapasForQuestionAnswering":
            given |= {name: own[name] for name in ("numeric_values", "numeric_values_scale")}
            given |= {"labels": own["label_ids"].float(), "float_answer": own["answer"][:, 0]}
            given["aggregation_labels"] = own["aggregation_function_id"][:, 0]
        elif head == "TapasForMaskedLM":
            used = own["masked_lm_weights"] > 0
            given["labels"] = torch.full_like(own["input_ids"], -100)
            given["labels"][0, own["masked_lm_positions"][used]] = own["masked_lm_ids"][used]
        else:
            given["labels"] = own["classification_class_index"][:, 0]
        with torch.no_grad():
            results.append({n: v.tolist() for n, v in model(own["input_ids"], **given).items()})
    return results


print(json.dumps([outputs(*case) for case in json.load(sys.stdin)["cases"]]))
