"""Finds the prompts that an embedding model puts before its queries and documents."""

import contextlib
from collections.abc import Mapping
from typing import Any

from shardmill import files, hub
from shardmill.errors import ShardmillError

PROMPTS_FILE = "config_sentence_transformers.json"
_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}


def prompts_in(settings: Any) -> dict[str, Any]:
    """Returns the `prompts` and any `default_prompt_name` in a model's JSON settings."""
    own = settings if isinstance(settings, Mapping) else {}
    listed = own["prompts"] if isinstance(own.get("prompts"), Mapping) else {}
    prompts = {name: text for name, text in listed.items() if isinstance(text, str)}
    default = own.get("default_prompt_name")
    return {
        "prompts": prompts or None,
        "default_prompt_name": default if str(default) in prompts else None,
    }


def prompts_by_role(settings: Any) -> dict[str, str]:
    """Returns the `query` and `document` prompts, as sentence-transformers chooses them."""
    found = prompts_in(settings)
    prompts, default = found["prompts"] or {}, found["default_prompt_name"]
    return {
        role: next((prompts[name] for name in (*names, default) if name in prompts), "")
        for role, names in _NAMES.items()
    }


def prompts_of(model: str) -> dict[str, str]:
    """Takes a tokenizer's source, which may be a sentence-transformers model or one of our runs."""
    folder = files.locate(model)
    if not files.exists(folder) and hub.could_be_name(model):
        with contextlib.suppress(ShardmillError):  # Loading the tokenizer explains the cause.
            folder = hub.download(model, [PROMPTS_FILE, "config.json"], "model")
    names = (PROMPTS_FILE, "config.json", "model/config.json") if files.is_folder(folder) else ()
    found = (files.read_json(files.join(folder, name)) for name in names)
    return prompts_by_role(next(filter(None, found), None))
