"""What Megatron's own reader finds in `.bin` and `.idx` files."""

import importlib.util
import json
import sys
import types

# Importing the package would import its whole trainer, so only its folder is made known.
core = types.ModuleType("megatron.core")
core.__path__ = [
    f"{folder}/core" for folder in importlib.util.find_spec("megatron").submodule_search_locations
]
utils = types.SimpleNamespace(log_single_rank=lambda *_, **__: None)
sys.modules.update({"megatron.core": core, "megatron.core.utils": utils})

from megatron.core.datasets.indexed_dataset import IndexedDataset  # noqa: E402


def contents(prefix):
    dataset = IndexedDataset(prefix)
    return {
        "dtype": dataset[0].dtype.name,
        "sequences": [dataset[number].tolist() for number in range(len(dataset))],
        "documents": dataset.document_indices.tolist(),
    }


print(json.dumps(list(map(contents, json.load(sys.stdin)))))
