"""What `transformers` computes. Each model is saved too, with random heads where it has none."""

import json
import sys

import torch
import transformers

HEADS = {
    "pretraining": transformers.AutoModelForPreTraining,
    "classification": transformers.AutoModelForSequenceClassification,
}


def outputs(source, task, folder, inputs):
    torch.manual_seed(0)
    if isinstance(source, dict):
        model = HEADS[task].from_config(transformers.AutoConfig.for_model(**source))
        for weight in model.parameters():  # Fresh biases and norms would hide a mix-up.
            weight.data += 0.1 * torch.randn_like(weight)
    else:
        model = HEADS[task].from_pretrained(source)
    model.eval().save_pretrained(folder)
    tensors = {name: torch.tensor(values) for name, values in inputs.items()}
    if model.config.model_type == "distilbert":
        del tensors["token_type_ids"]
    with torch.no_grad():
        result = model(**tensors, output_hidden_states=True)
    logits = [value for name, value in result.items() if name.endswith("logits")]
    if task == "pretraining":
        logits[0] = logits[0][:, 1:3]
    return [value.tolist() for value in (result.hidden_states[-1], *logits)]


request = json.load(sys.stdin)
print(json.dumps([outputs(*case) for case in request["cases"]]))
