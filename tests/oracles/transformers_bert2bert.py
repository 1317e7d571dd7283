"""Trains `transformers`' EncoderDecoderModel from our weights, and lets it write."""

import json
import re
import sys

import torch
import transformers
from safetensors.torch import load_file

RENAMES = {
    r"^decoder\.(norm|positions)": r"decoder.embeddings.\1",
    r"^decoder\.": "decoder.bert.",
    r"blocks\.": "encoder.layer.",
    r"\.(query|key|value)": r".self.\1",
    r"\.mix": ".output.dense",
    r"\.attention_norm": ".output.LayerNorm",
    r"(\d)\.(self|output\.)": r"\1.attention.\2",
    r"\.cross\.": ".crossattention.",
    r"\.expand": ".intermediate.dense",
    r"\.contract": ".output.dense",
    r"\.output_norm": ".output.LayerNorm",
    r"\.norm": ".LayerNorm",
    r"\.(word|position)s\.": r".\1_embeddings.",
    r"\.segments\.": ".token_type_embeddings.",
    r"\.(kernel|gamma|embeddings)$": ".weight",
    r"\.beta$": ".bias",
}


def model_from(path, sizes):
    """Model Garden's decoder has no segments, and scores pieces with the encoder's embeddings."""
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "pad_token_id": None}
    roles = ({}, {"is_decoder": True, "add_cross_attention": True})
    configs = (transformers.BertConfig(**sizes, **no_dropout, **role) for role in roles)
    model = transformers.EncoderDecoderModel(
        transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*configs)
    )
    head, words = model.decoder.cls.predictions, model.encoder.embeddings.word_embeddings.weight
    head.transform = torch.nn.Identity()
    head.decoder.weight = model.decoder.bert.embeddings.word_embeddings.weight = words
    for weight in model.parameters():
        weight.requires_grad_(False).zero_()
    for name, value in load_file(path).items():
        value = value.T if name.endswith("kernel") else value
        for old, new in RENAMES.items():
            name = re.sub(old, new, name)
        model.get_parameter(name).copy_(value).requires_grad_(True)
    return model


def answers(weights, sizes, batches, rate, searches):
    model = model_from(weights, sizes)
    batches = [{name: torch.tensor(rows) for name, rows in one.items()} for one in batches]

    def articles(batch):
        return {"input_ids": batch["input_ids_b"], "attention_mask": batch["input_mask_b"]}

    ends = {"decoder_start_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
    written = [
        model.generate(**articles(batches[0]), **ends, **one)[:, 1:].tolist() for one in searches
    ]
    trained = [one for one in model.parameters() if one.requires_grad]
    groups = [
        {"params": [one for one in trained if one.ndim == rank], "weight_decay": 0.01 * (rank - 1)}
        for rank in (1, 2)
    ]
    optimizer, losses = torch.optim.AdamW(groups, rate, eps=1e-12), []
    for batch in batches:
        ids, used = batch["input_ids_a"], batch["input_mask_a"]
        labels = ids.masked_fill(used == 0, -100)[:, 1:].contiguous()
        loss = model(**articles(batch), decoder_input_ids=ids[:, :-1], labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return {"losses": losses, "written": written}


if __name__ == "__main__":
    print(json.dumps(answers(**json.load(sys.stdin))))
