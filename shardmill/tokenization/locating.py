"""Finds the vocabulary file for a path or a Hugging Face model name."""

from shardmill import files, hub
from shardmill.errors import ShardmillError
from shardmill.tokenization.base import COMBINED_FILE, SETTINGS_FILE

MERGES_FILE, ADDED_FILE, ROLES_FILE = "merges.txt", "added_tokens.json", "special_tokens_map.json"
VOCAB_FILES = ("spiece.model", "vocab.txt", COMBINED_FILE, MERGES_FILE)
HUB_FILES = ("vocab.txt", "*.model", COMBINED_FILE, SETTINGS_FILE, ADDED_FILE, ROLES_FILE)
_FILE_SUFFIXES = (".txt", ".model", ".json", ".vocab")


def locate_vocabulary(source: str) -> str:
    path = files.locate(source)
    if files.is_folder(path):
        return _vocabulary_in(path, source)
    if files.exists(path):
        return path
    if not hub.could_be_name(source) or source.endswith(_FILE_SUFFIXES):
        raise ShardmillError(f"The tokenizer {source} does not exist. Check the path.")
    return _vocabulary_in(_download(source), source)


def _vocabulary_in(folder: str, source: str) -> str:
    # A TF-Hub module keeps its vocabulary in `assets/`.
    for place in (
        folder,
        files.join(folder, "assets"),
        *(files.join(folder, name) for name in ("tokenizer", "model")),
    ):
        names = files.list_folder(place)
        models = [name for name in names if name.endswith(".model")]
        usual = [name for name in VOCAB_FILES if name in names]
        if len(models) == 1 and "vocab.txt" not in usual:
            return files.join(place, models[0])
        if usual:
            return files.join(place, usual[0])
        if models:
            raise ShardmillError(
                f"{source} holds several models: {', '.join(models)}. Pass one as --tokenizer."
            )
    raise ShardmillError(
        f"{source} holds no vocab.txt, tokenizer.json or SentencePiece model (*.model). "
        "Pass the vocabulary file itself as --tokenizer."
    )


def _download(name: str) -> str:
    folder = hub.download(name, HUB_FILES, "tokenizer")
    if any(n in VOCAB_FILES or n.endswith(".model") for n in files.list_folder(folder)):
        return folder
    return hub.download(name, ("vocab.json", MERGES_FILE), "tokenizer")
