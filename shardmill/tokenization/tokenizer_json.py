"""Reads and edits the contents of Hugging Face's `tokenizer.json`."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import tokenizers

from shardmill.tokenization.template import Template

Json = dict[str, Any]

HIDING = "\0 \uffff"
"""Opens the name of a piece that no text may produce."""
_PLAIN = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


def build(description: Json) -> tokenizers.Tokenizer:
    """Raises a `ValueError` with the library's reason if it refuses the description."""
    try:
        return tokenizers.Tokenizer.from_buffer(msgspec.json.encode(description))
    except BaseException as error:  # It raises plain exceptions, or panics.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(re.sub(r"^Cannot.*?: | at line 1 column \d+", "", str(error))) from None


def build_outline(description: Json) -> tuple[tokenizers.Tokenizer, dict[int, str]]:
    """Returns a tokenizer that is right but for its ids, and the added tokens by their true ids.

    It lacks a unigram model's ordinary pieces, since indexing XLM-R's takes a second and 250 MB.
    """
    model = description["model"]
    if model_type(model) != "Unigram":
        added = (library := build(description)).get_added_tokens_decoder()
        return library, {number: token.content for number, token in added.items()}
    vocab, unknown = msgspec.convert(model["vocab"], list[tuple[str, float]]), model.get("unk_id")
    named = {token["content"] for token in description["added_tokens"]}
    kept = [n for n, (piece, _) in enumerate(vocab) if piece in named or n in (0, unknown)]
    unknown = kept.index(unknown) if unknown in kept else unknown
    outline = model | {"vocab": [vocab[n] for n in kept], "unk_id": unknown}
    added = (library := build(description | {"model": outline})).get_added_tokens_decoder()
    ids = [*kept, *range(len(vocab), len(vocab) + len(added))]
    return library, {ids[number]: token.content for number, token in added.items()}


def steps_of(component: Json | None) -> Iterator[Json]:
    """Yields the steps of a normalizer or a pre-tokenizer, with any `Sequence` unfolded."""
    if component and component["type"] == "Sequence":
        for step in component.get("normalizers") or component.get("pretokenizers") or ():
            yield from steps_of(step)
    elif component:
        yield component


def model_type(model: Json) -> str:
    """Older files do not name it."""
    keys = {"merges": "BPE", "unk_id": "Unigram", "continuing_subword_prefix": "WordPiece"}
    return model.get("type") or next((keys[key] for key in keys if key in model), "WordLevel")


def vocabulary_of(model: Json) -> dict[str, int]:
    vocab = model["vocab"]
    return vocab if isinstance(vocab, dict) else {entry[0]: n for n, entry in enumerate(vocab)}


def merges_of(model: Json) -> list[Sequence[str]]:
    return [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]


def template_of(description: Json) -> Template:
    """Finds what the post-processor adds, by running it on texts of one token each."""
    a, b = 2**32 - 2, 2**32 - 1
    stub = {"type": "WordLevel", "vocab": {"a": a, "b": b}, "unk_token": "a"}
    probe = build({"post_processor": description.get("post_processor"), "model": stub})
    single, pair = probe.encode("a").ids, probe.encode("a", "b")
    ids, first, second = tuple(pair.ids), pair.ids.index(a), pair.ids.index(b)
    return Template(
        prefix=tuple(single[: single.index(a)]),
        suffix=tuple(single[single.index(a) + 1 :]),
        middle=ids[first + 1 : second],
        pair_suffix=ids[second + 1 :],
        second_segment=min(1, pair.type_ids[second]),
    )


def with_added(description: Json, tokens: Sequence[Json]) -> Json:
    """Each token needs its `id` and `content`."""
    added = [_PLAIN | {"special": True} | token for token in tokens]
    return description | {"added_tokens": [*(description.get("added_tokens") or ()), *added]}


def with_hidden(description: Json, names: Collection[str]) -> Json:
    """Renames some pieces, so that no text produces them. Every id stays as it is."""
    model, hidden = dict(description["model"]), {name: HIDING + name for name in names}
    if isinstance(model["vocab"], dict):
        model["vocab"] = {hidden.get(piece, piece): n for piece, n in model["vocab"].items()}
    else:
        model["vocab"] = [
            [hidden[one[0]], one[1]] if one[0] in hidden else one for one in model["vocab"]
        ]
    if model.get("unk_token") in hidden:
        model["unk_token"] = hidden[model["unk_token"]]
    if "merges" in model:
        pairs = merges_of(model)
        model["merges"] = [(a, b) for a, b in pairs if hidden.keys().isdisjoint((a, b, a + b))]
    added = [
        token | _PLAIN | {"content": hidden[token["content"]]}
        if token["content"] in hidden
        else token
        for token in description.get("added_tokens") or ()
    ]
    return description | {"model": model, "added_tokens": added}


def with_casing(description: Json, do_lower_case: bool | None, strip_accents: bool | None) -> Json:
    """Adds or removes those steps of the normalizer. None leaves a setting as it is."""
    steps = list(steps_of(description.get("normalizer")))
    for place, step in enumerate(steps):
        if step["type"] == "BertNormalizer":  # Unless told, it strips accents if it lower-cases.
            strips = (
                step["lowercase"] if step.get("strip_accents") is None else step["strip_accents"]
            )
            lowers = step["lowercase"] and do_lower_case is not False
            own = {"lowercase": lowers, "strip_accents": strips and strip_accents is not False}
            steps[place] = step | own
    removed = {"Lowercase": do_lower_case is False, "StripAccents": strip_accents is False}
    steps = [step for step in steps if not removed.get(step["type"])]
    added = ["NFD", "StripAccents"] * bool(strip_accents) + ["Lowercase"] * bool(do_lower_case)
    steps += [{"type": name} for name in added]
    return description | {"normalizer": {"type": "Sequence", "normalizers": steps}}


def of_byte_bpe(vocab: Json, merges: Sequence[Any]) -> Json:
    """Describes GPT-2's kind of tokenizer, which has no template."""
    spaces = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    model = {"type": "BPE", "vocab": vocab, "merges": merges}
    return {
        "version": "1.0",
        "model": model,
        "pre_tokenizer": spaces,
        "post_processor": spaces,
        "decoder": spaces,
    }
