"""Reads and writes the files that make a folder a model of sentence-transformers."""

import posixpath
from collections.abc import Mapping
from typing import Any

from shardmill import files
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.heads import CheckpointHeads
from shardmill.models.config_files import read_config
from shardmill.models.spec import ModelSpec
from shardmill.tasks.pairs.config import POOLINGS
from shardmill.tasks.pairs.model import EmbeddingParams
from shardmill.tasks.pairs.prompts import PROMPTS_FILE, prompts_in
from shardmill.tokenization.base import SETTINGS_FILE

_MODULES, _TRANSFORMER = "modules.json", "sentence_bert_config.json"
_PATHS = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class EmbeddingHeads(CheckpointHeads):
    hub_files = (_MODULES, _TRANSFORMER, PROMPTS_FILE, "*_Pooling/config.json")

    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        listed = files.read_json(files.join(checkpoint.folder, _MODULES))
        if not (isinstance(listed, list) and all(isinstance(one, dict) for one in listed)):
            is_ours = (
                isinstance(noted := config.get("shardmill"), dict) and noted.get("task") == "pairs"
            )
            return checkpoint.with_task("pairs") if is_ours else None
        kinds = [str(one.get("type")).rpartition(".")[2] for one in listed]
        paths = dict(
            zip(kinds, (posixpath.basename(str(one.get("path"))) for one in listed), strict=True)
        )

        def settings(*names: str) -> dict[str, Any]:
            path = files.join(checkpoint.folder, *names)
            return read_config(path) if files.size(path) else {}

        pooling = settings(paths.get("Pooling", "1_Pooling"), "config.json")
        own = settings(_TRANSFORMER)
        modes = pooling.get("pooling_mode") or [
            mode for flag, mode in _FLAGS.items() if pooling.get(flag)
        ]
        (mode, *others) = modes if isinstance(modes, list) and modes else [modes]
        prompts = prompts_in(settings(PROMPTS_FILE))
        lacking = {
            f"the modules {', '.join(kinds)}": kinds not in (list(_PATHS), list(_PATHS)[:2]),
            f"the pooling {modes}": others or mode not in POOLINGS,
            "a pooling without the prompt": prompts["prompts"]
            and not pooling.get("include_prompt", True),
            "do_lower_case with a cased tokenizer": own.get("do_lower_case")
            and not (checkpoint.tokenizer and checkpoint.tokenizer.do_lower_case),
        }
        length = own.get("max_seq_length") or settings(SETTINGS_FILE).get("model_max_length")
        length = (
            length if type(length) is int and length > 4 else checkpoint.spec.encoder.max_length
        )
        spec = checkpoint.with_task("pairs", length, num_texts=1)
        if lacks := next((what for what, is_lacking in lacking.items() if is_lacking), None):
            return spec.with_params(unsupported=f"{checkpoint.name} has {lacks}")
        return spec.with_params(pooling=mode, normalize="Normalize" in kinds, **prompts)

    def companion_files(self, spec: ModelSpec) -> dict[str, Any]:
        params = spec.params(EmbeddingParams)
        modules = list(_PATHS.items())[: 2 + params.normalize]
        return {
            _MODULES: [
                {
                    "idx": n,
                    "name": str(n),
                    "path": path,
                    "type": f"sentence_transformers.models.{kind}",
                }
                for n, (kind, path) in enumerate(modules)
            ],
            _TRANSFORMER: {"max_seq_length": spec.max_seq_length, "do_lower_case": False},
            PROMPTS_FILE: {
                "prompts": params.prompts,
                "default_prompt_name": params.default_prompt_name,
                "similarity_fn_name": "cosine",
            },
            f"{_PATHS['Pooling']}/config.json": {
                "word_embedding_dimension": spec.encoder.hidden_size,
                **{flag: mode == params.pooling for flag, mode in _FLAGS.items()},
            },
        }
