"""Works out which token of a `tokenizer.json` pads, masks, or ends a text."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from shardmill.tokenization import tokenizer_json
from shardmill.tokenization.tokenizer_json import Json

OWN_KEY = "shardmill_markers"
"""The key of `tokenizer_config.json` that lists a task's markers. Only we write it."""
# The usual names of each special token, for when `tokenizer_config.json` does not give it.
_USUAL_NAMES = {
    "unk_token": ("[UNK]", "<unk>"),
    "cls_token": ("[CLS]", "<cls>"),
    "sep_token": ("[SEP]", "<sep>"),
    "mask_token": ("[MASK]", "<mask>"),
    "pad_token": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>"),
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
}
_STAND_INS = {
    "eos_token": ("sep_token",),
    "sep_token": ("eos_token",),
    "cls_token": ("bos_token", "sep_token"),
    "pad_token": ("eos_token",),
}


@dataclasses.dataclass(frozen=True)
class SpecialTokens:
    """`roles` has the keys of `tokenizer_config.json`. No text produces the `hidden` tokens.

    `added` are the added tokens that a text does produce.
    """

    roles: Mapping[str, str]
    markers: Sequence[str]
    hidden: frozenset[str]
    added: Sequence[str]

    @classmethod
    def of(cls, description: Json, settings: Mapping[str, Any]) -> Self:
        model, tokens = description["model"], description.get("added_tokens") or ()
        own = tokenizer_json.vocabulary_of(model)
        ids = own | {token["content"]: token["id"] for token in tokens}
        template = tokenizer_json.template_of(description)
        special_ids = template.special_ids
        placed = {n: piece for piece, n in ids.items() if n in special_ids}
        closing = placed.get(next(iter(template.suffix), -1))
        unknown = model["vocab"][model["unk_id"]][0] if model.get("unk_id") is not None else None
        # The pipeline's own choices come first, then those of the settings, then the usual names.
        used = {
            "unk_token": unknown or model.get("unk_token"),
            "cls_token": placed.get(next(iter(template.prefix), -1)),
            "sep_token": closing,
        }
        likely = {
            "eos_token": closing,
            "pad_token": (description.get("padding") or {}).get("pad_token"),
        }
        roles, marked = {}, {token["content"] for token in tokens if token.get("special")}
        for role, usual in _USUAL_NAMES.items():
            named = settings.get(role)
            named = named.get("content") if isinstance(named, dict) else named
            # An ordinary added token, such as HTML's <s>, gets no role from its name alone.
            guesses = (name for among in (marked, own) for name in usual if name in among)
            options = (used.get(role), named, likely.get(role), *guesses)
            if found := [name for name in options if isinstance(name, str) and name in ids]:
                roles[role] = found[0]
        for role, others in _STAND_INS.items():
            if found := [roles[other] for other in (role, *others) if other in roles]:
                roles[role] = found[0]
        markers = list(settings.get(OWN_KEY) or ())
        reserved = {*roles.values(), *placed.values(), *markers}
        added = [
            t["content"]
            for t in tokens
            if t["content"] not in reserved and _is_found_in_text(t, own)
        ]
        hidden = reserved | {token["content"] for token in tokens} - set(added)
        return cls(dict(sorted(roles.items())), markers, frozenset(hidden), added)

    def with_markers(self, markers: Sequence[str]) -> Self:
        return dataclasses.replace(self, markers=[*self.markers, *markers])

    def settings(self) -> dict[str, Any]:
        return {**self.roles, OWN_KEY: list(self.markers)}

    def with_default_template(self, description: Json) -> Json:
        """Gives an encoder's tokenizer that has no template the one that its tokens suggest."""
        names = [self.roles.get(f"{role}_token", "") for role in ("cls", "sep", "mask")]
        if not all(names) or tokenizer_json.template_of(description).pair_size:
            return description
        ids = tokenizer_json.vocabulary_of(description["model"])
        ids = ids | {
            token["content"]: token["id"] for token in description.get("added_tokens") or ()
        }
        before = description.get("post_processor") or {}
        processor = {"cls": [names[0], ids[names[0]]], "sep": [names[1], ids[names[1]]]}
        if names[0] == "<s>":
            spaces = {key: before.get(key, False) for key in ("trim_offsets", "add_prefix_space")}
            return description | {
                "post_processor": {"type": "RobertaProcessing", **processor, **spaces}
            }
        steps = [*[before] * bool(before), {"type": "BertProcessing", **processor}]
        return description | {"post_processor": {"type": "Sequence", "processors": steps}}


def _is_found_in_text(token: Json, own: Mapping[str, int]) -> bool:
    """Says whether an added token without a role is meant to be found in text.

    People add markers such as [E1] as special tokens, in order to type them. Such a token counts,
    unless it is in the model's own vocabulary, or has the form of <|im_start|>.
    """
    text = token["content"]
    return not (token.get("special") and (text in own or text.startswith(("<|", "<｜"))))
