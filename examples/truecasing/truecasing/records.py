"""The features of a record, and how a text becomes one. Training and prediction share this."""

from shardmill.tasks import Feature, base_schema


def schema(length):
    return (*base_schema(length), Feature("capitals", "int64", (length,), "1 on a capital."))


def example_of(text, length, tokenizer):
    """Returns an example, and where each of its tokens starts in the text."""
    encoding = tokenizer.encode(text)
    starts = [start for start, _ in encoding.offsets[: length - 2]]
    ids = [tokenizer.cls_id, *encoding.ids[: length - 2], tokenizer.sep_id]
    example = {"input_ids": ids, "input_mask": [1] * len(ids), "segment_ids": []}
    example["capitals"] = [0, *(text[start : start + 1].isupper() for start in starts)]
    example["truncated_tokens"] = len(encoding.ids) - len(starts)
    return example, starts
