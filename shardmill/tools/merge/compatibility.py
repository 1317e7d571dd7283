"""Checks that the members of a merge are compatible, and do not repeat each other's examples."""

from collections.abc import Iterator, Sequence
from typing import Any

from shardmill.builds.outline import describe_tokenizer
from shardmill.dataset.manifest import DYNAMIC_AND_PACKED, Manifest
from shardmill.errors import ShardmillError, quoted_list
from shardmill.tasks import registry
from shardmill.tools.merge.members import Member, as_hex, origins

_KINDS = ("task", "task_name", "tokenizer", "record_layout", "masking")
_SHAPES = ("max_seq_length", "max_predictions_per_seq", "objective", "num_texts")


def require_compatible(headers: Sequence[tuple[str, Manifest]]) -> None:
    """Raises an error if members differ in a key that must match. Takes (name, header) pairs."""
    for key in (*_KINDS, *registry.records_for(headers[0][1]).fixed_keys, *_SHAPES):
        (name, first), *others = [
            (name, header[key]) for name, header in headers if header.get(key) is not None
        ] or [("", None)]
        for other, value in others:
            if value != first:
                advice = ", or name the adopted records' with --objective" * (key == "objective")
                raise ShardmillError(
                    f"{name} has {_shown(key, first)}, but {other} has {_shown(key, value)}. "
                    f"Prepare one again to match the other{advice}."
                )


def _shown(key: str, value: Any) -> str:
    if key == "tokenizer":
        return f"the tokenizer {str(value.get('sha256'))[:12]} ({describe_tokenizer(value)})"
    if key == "record_layout":
        dynamic, packed = DYNAMIC_AND_PACKED[value]
        masking = "dynamic" if dynamic else "static"
        return f"--masking={masking} {'and' if packed else 'without'} --pack"
    return f"{key}={value}"


def require_valid_source_name(name: str, source: str | None, header: Manifest) -> None:
    if source and not registry.records_for(header).has_sources:
        raise ShardmillError(f"Only pretraining data has sources. Leave {source}= out.")
    if source and len(sources := header.get("sources", ())) > 1:
        raise ShardmillError(
            f"{name} has several sources, {quoted_list(sources)}, which keep their names. Leave "
            f"{source}= out."
        )


def require_same_labelling(members: Sequence[Member]) -> None:
    seen: dict[str, tuple[str, bool]] = {}
    for member in members:
        for split, entry in member.manifest["splits"].items():
            own = entry.get("labelled", True)
            name, labelled = seen.setdefault(split, (member.name, own))
            if own != labelled:
                has, lacks = (name, member.name) if labelled else (member.name, name)
                raise ShardmillError(
                    f"The {split} split of {has} has labels, but that of {lacks} has none, so the "
                    "two could not be scored as one. Prepare one again without that split."
                )


def without_repeated_splits(members: Sequence[Member]) -> tuple[list[Member], list[str]]:
    """Keeps one copy of a dev or test split that members share. Returns the members and warnings.

    Any other repetition of examples raises an error.
    """
    seen: dict[str, tuple[str, str]] = {}
    kept, warnings = [], []
    for member in members:
        splits, shared = member.manifest["splits"], {}
        for split in splits.keys() - {"train"}:
            earlier = seen.get(member.fingerprint(split))
            if earlier and earlier[1] == split:
                shared[split] = earlier[0]
        if len(shared) < len(splits):
            member = member.without(list(shared))
            warnings += [
                f"{member.name} has the same {split} split as {name}. It is kept once."
                for split, name in sorted(shared.items())
            ]
        fingerprints = dict(_fingerprints_of(member))
        for digest in fingerprints.keys() & seen.keys():
            name, split = seen[digest]
            raise ShardmillError(
                f"{member.name} ({fingerprints[digest]}) repeats the examples of {name} ({split}), "
                "which would count twice. Leave one out."
            )
        seen |= {digest: (member.name, split) for digest, split in fingerprints.items()}
        kept.append(member)
    totals = {m.name: sum(m.sums("train")) for m in kept if "train" in m.manifest["splits"]}
    whole = sum(totals.values())
    for name in (name for name, own in totals.items() if as_hex(2 * own) == as_hex(whole)):
        raise ShardmillError(
            f"{name} has the examples of all the others together, which would count twice. Leave "
            "it out."
        )
    return kept, warnings


def leak_warnings(members: Sequence[Member]) -> Iterator[str]:
    """Yields a warning for builds of the same corpus that hold out different dev documents.

    Two builds are assumed to share a corpus if their numbers of inputs and tokens are equal.
    """
    seen: dict[tuple[int, int], tuple[str, list[int]]] = {}
    for member in members:
        splits = member.manifest["splits"].values()
        tokens = [split["stats"].get("input_tokens", 0) for split in splits]
        if member.adopted or not registry.records_for(member.manifest).has_sources:
            continue
        size = sum(split["inputs_read"] for split in splits), sum(tokens)
        name, earlier = seen.setdefault(size, (member.name, tokens))
        if tokens != earlier:
            yield (
                f"{name} and {member.name} seem to be builds of one text that hold out other "
                "documents, so dev leaks into train. Merge only one, and train for more epochs."
            )


def _fingerprints_of(member: Member) -> Iterator[tuple[str, str]]:
    """Yields the fingerprints of a member's splits, shards and origins, each with its split."""
    for split, entry in member.manifest["splits"].items():
        yield member.fingerprint(split), split
        for part, shard in zip(member.sums(split), entry["shards"], strict=True):
            if shard["examples"]:
                yield as_hex(part), split
    for origin in origins(member):
        yield from ((digest, split) for split, digest in origin["fingerprints"].items())
