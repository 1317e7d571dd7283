"""What `transformers` and `sentence-transformers` make of taggers, choosers and embedders."""

import torch
import transformers

from tests.oracles.shims import serve


def entities(folder, texts, strategy):
    tagger = transformers.pipeline("ner", folder, aggregation_strategy=strategy)
    return [
        [[one["entity_group"], one["start"], one["end"], float(one["score"])] for one in found]
        for found in tagger(texts)
    ]


def label_chances(folder, texts):
    found = transformers.pipeline("text-classification", folder, top_k=None)(texts)
    return [{one["label"]: one["score"] for one in own} for own in found]


@torch.no_grad()
def choice_chances(folder, context, choices):
    model = transformers.AutoModelForMultipleChoice.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer([context] * len(choices), choices, padding=True, return_tensors="pt")
    return (
        model(**{name: rows[None] for name, rows in inputs.items()}).logits[0].softmax(0).tolist()
    )


def vectors(folder, texts, prompt_name=None):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(folder).encode(texts, prompt_name=prompt_name).tolist()


if __name__ == "__main__":
    serve(lambda calls: [globals()[name](**arguments) for name, arguments in calls])
