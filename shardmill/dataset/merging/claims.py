"""What the older scripts' meta_data files say, and where the records show that to be wrong."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import decoding, files
from shardmill.dataset.manifest import SIZE_KEYS, Manifest
from shardmill.errors import ShardmillError, listing
from shardmill.files import InputFile

_MOST_BYTES = 1 << 20
_SHAPE_KEYS = ("max_seq_length", "max_predictions_per_seq")
_KEYS = {*SIZE_KEYS.values(), "max_seq_length", "task_type"}
_NAMED_SO = re.compile(r"meta[\W_]?data", re.IGNORECASE)
_COMMON_WORDS = {
    *("meta", "data", "metadata", "json", "txt", "tf", "tfrecord", "tfrecords", "record"),
    *("records", "gz", "train", "eval", "dev", "test", "predict"),
}


@dataclasses.dataclass(frozen=True)
class Claim:
    name: str
    folder: str
    values: Mapping[str, Any]

    def number(self, key: str) -> int | None:
        text = str(self.values.get(key)).strip().removesuffix(".0")
        return int(text) if re.fullmatch("[0-9]{1,18}", text) else None


def read_claim(file: InputFile) -> Claim | None:
    """Returns None for a file of another kind."""
    if file.size > _MOST_BYTES:
        return None
    data = files.read_bytes(file.path)
    try:
        values = json.loads(decoding.decode(data, file.path))
    except (ShardmillError, RecursionError):
        return None
    except json.JSONDecodeError as error:
        if _NAMED_SO.search(os.path.basename(file.name)) and 0 not in data[:12]:
            raise ShardmillError(
                f"{file.path}, line {error.lineno}: this is not JSON ({error.msg}). Mend it or "
                "leave it out; the records are counted either way."
            ) from None
        return None
    except ValueError:
        return None
    if not isinstance(values, dict):
        return None
    values = {key.strip().lower(): value for key, value in values.items()}
    return Claim(file.name, os.path.dirname(file.path), values) if values.keys() & _KEYS else None


def agreed(claims: Sequence[Claim], key: str) -> Any:
    """Returns the value of a key, or None unless those that have it all give the same."""
    values = [claim.values[key] for claim in claims if key in claim.values]
    return values[0] if values and all(value == values[0] for value in values) else None


def corrections(
    claims: Sequence[Claim], adopted: Mapping[str, Manifest], folders: Mapping[str, str]
) -> Iterator[str]:
    """Yields a sentence for each wrong number. The mappings describe each file, by its name."""
    left_claims, left_files = [], dict(adopted)
    for claim in claims:
        if own := _files_of(claim, claims, {name: folders[name] for name in left_files}):
            yield from _compare([claim], {name: left_files.pop(name) for name in own})
        else:
            left_claims.append(claim)
    if left_claims and left_files:
        yield from _compare(left_claims, left_files)
    elif left_claims:
        names = listing([claim.name for claim in left_claims], 5)
        yield f"No adopted file is left for {names} to describe. Check that none is missing."


def _files_of(claim: Claim, claims: Sequence[Claim], names: Mapping[str, Any]) -> list[str]:
    """A meta_data file describes its folder's records if it is alone there, else its namesakes."""
    beside = [name for name, folder in names.items() if folder == claim.folder]
    if beside and sum(other.folder == claim.folder for other in claims) == 1:
        return beside
    return [name for name in beside or names if _stem(name) == _stem(claim.name)]


def _stem(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+|\d+", os.path.basename(name).lower())
    return [word for word in words if word not in _COMMON_WORDS]


def _compare(claims: Sequence[Claim], adopted: Mapping[str, Manifest]) -> Iterator[str]:
    who = f"{listing([claim.name for claim in claims], 3)} {'give' if claims[1:] else 'gives'}"
    for split, key in SIZE_KEYS.items():
        sizes = {
            n: m[key]
            for n, m in adopted.items()
            if key in m and f"{split}_mismatched" not in m["splits"]
        }
        stated = [number for claim in claims if (number := claim.number(key)) is not None]
        if stated and sum(stated) != sum(sizes.values()):
            truth = f"no {split} file was given"
            if sizes:
                truth = f"there are {sum(sizes.values()):,} in {listing(sizes, 3)}"
            yield f"{who} {key}={sum(stated):,}{' in all' * bool(claims[1:])}, but {truth}."
    first = next(iter(adopted.values()))
    for claim in claims:
        for key in (*_SHAPE_KEYS, "num_labels"):
            if key in first and claim.number(key) not in (None, first[key]):
                yield (
                    f"{claim.name!r} gives {key}={claim.number(key):,}, but the records have "
                    f"{first[key]:,}."
                )
