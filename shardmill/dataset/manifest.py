"""The keys of `meta_data.json` that both its writers and its readers know."""

from collections.abc import Mapping
from typing import Any

from shardmill.features.schema import Schema

FORMAT_VERSION = 2
"""The newest version. A dataset gets it only if version 1's readers would misread it."""
Manifest = dict[str, Any]
CORPUS = "corpus"
"""The `task` of a folder that holds clean text instead of records."""
PREDICTIONS = "predictions"
"""That of a folder that `predict_dataset` wrote, and the name of its one split."""

# The older scripts' keys. Each gives the size of the first split whose name has that prefix.
SIZE_KEYS = {"train": "train_data_size", "dev": "eval_data_size", "test": "test_data_size"}
PADDED = "padded"
RECORD_LAYOUTS = {
    (False, False): PADDED,
    (False, True): "packed",
    (True, False): "dynamic",
    (True, True): "dynamic_packed",
}
"""The layouts' names, keyed by (masking is dynamic, examples are packed)."""
DYNAMIC_AND_PACKED = {name: both for both, name in RECORD_LAYOUTS.items()}
MASKING_KEYS = ("masked_lm_prob", "ngram", "do_whole_word_mask")


def format_version_of(header: Mapping[str, Any], splits: Mapping[str, Any]) -> int:
    """`header` has the manifest's `tokenizer`, and may have its `objective` and version."""
    is_newer = "template" in header["tokenizer"] or header.get("objective") == "causal"
    # Seek tables change the order of training, so a reader that ignored them must not start a run.
    is_newer |= any("seek_table" in one for split in splits.values() for one in split["shards"])
    return max(1 + is_newer, int(header.get("format_version", 1)))


def split_sizes(splits: Mapping[str, Mapping[str, Any]]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name, split in splits.items():
        sizes.setdefault(SIZE_KEYS[name.partition("_")[0]], split["examples"])
    return sizes


def feature_entries(schema: Schema) -> dict[str, dict[str, Any]]:
    return {
        f.name: {
            "dtype": f.dtype,
            "shape": list(f.shape),
            **({} if f.padded else {"padded": False}),
        }
        for f in schema
    }
