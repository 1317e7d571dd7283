"""Reads shardmill's datasets as a user of PyTorch and `transformers` does."""

import tempfile

import torch

import shardmill
from tests.oracles.shims import serve

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}


def batches(folder, options):
    dataset = shardmill.open_dataset(folder).torch_dataset(**options)
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
    found = [{name: rows.tolist() for name, rows in batch.items()} for batch in loader]
    assert len(loader) == len(found)
    return found


def model_for(data, kind):
    import transformers

    own = {"vocab_size": data.tokenizer.vocab_size, "num_hidden_layers": 1}
    if "Sequence" in kind:
        own["num_labels"] = len(data.manifest.get("labels") or [0])
    kind = getattr(transformers, kind)
    return kind(kind.config_class(**SIZES, **own))


def loss(folder, kind):
    data = shardmill.open_dataset(folder)
    return model_for(data, kind)(**next(iter(data.torch_dataset("train", 4)))).loss.item()


def leak(folder):
    """Returns how far the last example of a packed sequence is from the same example alone."""
    data = shardmill.open_dataset(folder)
    model, batch = (
        model_for(data, "BertForMaskedLM").eval(),
        next(iter(data.torch_dataset("train", 64))),
    )
    stored = next(iter(data.loader("train", 64)))
    lengths = stored["a_lengths"] + stored["b_lengths"]
    row = int((lengths > 0).sum(axis=1).argmax())
    *before, length = lengths[row][lengths[row] > 0]
    own = slice(sum(before), sum(before) + length)
    alone = model(**{name: batch[name][row, None, own] for name in ("input_ids", "token_type_ids")})
    assert before
    return (model(**batch).logits[row, own] - alone.logits[0]).abs().max().item()


def seen_by_trainer(folder):
    """Returns the rows that the model gets in each of two epochs."""
    import transformers

    data, seen = shardmill.open_dataset(folder), []
    model = model_for(data, "BertForSequenceClassification")
    model.register_forward_pre_hook(
        lambda _, __, inputs: seen.extend(inputs["input_ids"].tolist()), with_kwargs=True
    )
    with tempfile.TemporaryDirectory() as output:
        settings = {"num_train_epochs": 2, "dataloader_num_workers": 2, "report_to": []}
        arguments = transformers.TrainingArguments(output, use_cpu=True, **settings)
        transformers.Trainer(model, arguments, train_dataset=data.torch_dataset()).train()
    return seen[: len(seen) // 2], seen[len(seen) // 2 :]


if __name__ == "__main__":
    serve(lambda calls: [globals()[name](**arguments) for name, arguments in calls])
