"""Opens a finished dataset."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.dataset.folder import (
    BUILD,
    DROPPED,
    INDEX,
    MANIFEST,
    SIDECARS,
    TOKENIZER,
    checksum_of,
    listed_sizes,
)
from shardmill.dataset.manifest import CORPUS, FORMAT_VERSION, PREDICTIONS, Manifest
from shardmill.dataset.manifest_schema import first_invalid_key
from shardmill.errors import ShardmillError, quoted_list, require_version
from shardmill.features.masking import MaskingParams
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer
from shardmill.tokenization.template import Template

_WAY_OUT = "Copy the dataset again, or run its prepare command again."


@dataclasses.dataclass(frozen=True)
class Masking:
    """What a trainer must draw: masks and, if it `swaps`, the order of each pair."""

    recipe: MaskingParams
    swaps: bool


@dataclasses.dataclass(frozen=True)
class Split:
    """Shards in `root`. `shards`, `features` and `sidecars` are entries as a manifest has them.

    Dynamic records come with their `masking`.
    """

    name: str
    root: str
    shards: Sequence[Mapping[str, Any]]
    features: Mapping[str, Mapping[str, Any]]
    gzipped: bool = False
    labelled: bool = True
    sidecars: Sequence[Mapping[str, Any]] = ()
    masking: Masking | None = None

    @property
    def template(self) -> Template | None:
        """What a parser needs to fill dynamic records up."""
        return self.masking.recipe.template if self.masking else None

    @property
    def examples(self) -> int:
        return sum(shard["examples"] for shard in self.shards)

    @property
    def uncompressed_bytes(self) -> int:
        return sum(shard["uncompressed_bytes"] for shard in self.shards)

    @property
    def seek_tables(self) -> list[Mapping[str, Any]]:
        """The entries of those that there are. Adopted shards and those of 0.1.0 have none."""
        return [table for shard in self.shards if (table := shard.get("seek_table"))]

    @property
    def has_seek_tables(self) -> bool:
        return self.gzipped and len(self.seek_tables) == len(self.shards)

    @property
    def digest(self) -> str:
        """Stands for the records, wherever they lie."""
        contents = [(file.get("examples"), file["crc32c"]) for file in self._files()]
        return hashlib.sha256(json.dumps(contents).encode()).hexdigest()

    def inputs(self) -> Iterator[dict[str, Any]]:
        """Yields what the sidecars say about each input, in the order of the records."""
        entry: dict[str, Any] = {}
        for path in self._whole_sidecars:
            with files.open_file(path) as lines:
                for line in lines:
                    yield (entry := with_inherited_keys(entry, json.loads(line)))

    @functools.cached_property
    def _whole_sidecars(self) -> list[str]:
        own = [entry for entry in self.sidecars if entry["file"].startswith(f"{SIDECARS}/")]
        self._require_checksums(own)
        return [files.join(self.root, entry["file"]) for entry in own]

    def require_sizes(self) -> None:
        listed = [
            (files.join(self.root, n), size) for n, size in listed_sizes(self.shards, self.sidecars)
        ]
        sizes = files.in_parallel(self.root, files.size, [path for path, _ in listed])
        for (path, expected), size in zip(listed, sizes, strict=True):
            if size != expected:
                state = "is missing" if size is None else f"has {size:,} bytes"
                raise ShardmillError(
                    f"{path} {state}, but {MANIFEST} lists it with {expected:,} bytes. {_WAY_OUT}"
                )

    def _files(self) -> list[Mapping[str, Any]]:
        return [*self.shards, *self.sidecars]

    def _require_checksums(self, entries: Sequence[Mapping[str, Any]]) -> None:
        for entry in entries:
            if checksum_of(path := files.join(self.root, entry["file"])) != entry["crc32c"]:
                raise ShardmillError(
                    f"{path} is damaged: its checksum is not the one in {MANIFEST}. Copy it again, "
                    "or run its prepare command again with --overwrite."
                )


@dataclasses.dataclass(frozen=True)
class Dataset:
    root: str
    manifest: Manifest

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer, _ = read_tokenizer(files.join(self.root, TOKENIZER))
        if tokenizer.identity() != self.manifest["tokenizer"]:
            raise ShardmillError(
                f"{files.join(self.root, TOKENIZER)} is not the tokenizer that made the records. "
                f"{_WAY_OUT}"
            )
        return tokenizer

    def dropped(self) -> list[dict[str, Any]]:
        return read_dropped(self.root)

    def names_like(self, name: str) -> list[str]:
        """Returns the split of that name, or those that are varieties of it: `dev_matched`."""
        return [n for n in self.manifest["splits"] if name.lower() in (n, n.partition("_")[0])]

    def splits(self, name: str) -> list[Split]:
        """Returns the splits that `name` stands for, having checked that they are all there."""
        for split in (found := self.listed_splits(name)):
            split.require_sizes()
        return [dataclasses.replace(split, masking=self._masking()) for split in found]

    def __getstate__(self) -> dict[str, Any]:
        """A worker process of PyTorch needs no tokenizer, which cannot be pickled."""
        return {"root": self.root, "manifest": self.manifest}

    def digest_of(self, split: Split) -> str:
        """Stands for a split's examples. The same dynamic records may be masked in many ways."""
        if "masking" not in self.manifest:
            return split.digest
        parts = [split.digest, self.manifest["masking"], self.manifest["max_predictions_per_seq"]]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def _masking(self) -> Masking | None:
        if not (stated := self.manifest.get("masking")):
            return None
        recipe = MaskingParams(
            rate=stated["masked_lm_prob"],
            slots=self.manifest["max_predictions_per_seq"],
            mask_id=self.tokenizer.mask_id,
            ordinary_ids=self.tokenizer.ordinary_ids,
            template=self.tokenizer.template,
            whole_words=stated["do_whole_word_mask"],
            ngram=stated["ngram"],
        )
        return Masking(recipe, swaps=self.manifest["objective"] == "sop")

    def listed_splits(self, name: str | None = None) -> list[Split]:
        """Returns those splits, or all, and looks at none of their files."""
        entries = self.manifest["splits"]
        if not (names := self.names_like(name) if name else list(entries)):
            way = "Prepare" if name == "train" else "Choose one of those, or prepare"
            raise ShardmillError(
                f"{self.root} has no split {name!r}, only {quoted_list(entries)}. {way} the "
                "dataset with that split."
            )
        gzipped = self.manifest["compression"] == "gzip"
        found = []
        for one in names:
            entry = entries[one]
            facts = (gzipped, entry.get("labelled", True), entry.get("sidecars", ()))
            found.append(Split(one, self.root, entry["shards"], entry["features"], *facts))
        return found


def read_dataset(location: str) -> Dataset:
    """Reads the manifest, and checks the keys that every dataset has."""
    root = files.locate(location).removesuffix(f"/{MANIFEST}")
    path = files.join(root, MANIFEST)
    if not files.exists(path):
        raise ShardmillError(f"{root} has no {MANIFEST}. {_why_none(root)}")
    manifest = files.read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int):
        require_version(version, FORMAT_VERSION, path)
    if isinstance(manifest, dict) and "format_version" not in manifest and "splits" not in manifest:
        raise ShardmillError(
            f"shardmill did not write {path}. To use an older script's records, adopt them with "
            "`shardmill merge`."
        )
    if isinstance(manifest, dict) and manifest.get("task") == CORPUS:
        raise ShardmillError(
            f"{root} holds clean text, not records. Give it to prepare_pretraining or train_vocab "
            "as --input_file. `shardmill report` and `shardmill verify` also take it."
        )
    if isinstance(manifest, dict) and manifest.get("task") == PREDICTIONS:
        raise ShardmillError(f"{root} holds predictions, not records. Name a dataset's folder.")
    if flaw := (first_invalid_key(manifest) if isinstance(version, int) else "format_version"):
        cause = f"its {flaw} is missing or wrong" if manifest else "it is no JSON object"
        raise damaged_manifest(root, cause)
    return Dataset(root, manifest)


def read_dropped(root: str) -> list[dict[str, Any]]:
    """Returns the lines of `dropped.jsonl`."""
    entries, path = [], files.join(root, DROPPED)
    lines = files.read_bytes(path).splitlines() if files.size(path) else []
    for number, line in enumerate(lines, 1):
        try:
            entries.append(entry := json.loads(line))
            if not all(isinstance(entry[key], str) for key in ("split", "reason", "file")):
                raise TypeError
        except (ValueError, RecursionError, KeyError, TypeError):
            raise ShardmillError(f"{path} is damaged at line {number}. {_WAY_OUT}") from None
    return entries


def damaged_manifest(root: str, cause: str) -> ShardmillError:
    return ShardmillError(f"{files.join(root, MANIFEST)} is damaged: {cause}. {_WAY_OUT}")


def holds_build(folder: str) -> bool:
    """Says whether shardmill has written a dataset into a folder, whole or not."""
    for name, key in ((BUILD, b'"shardmill"'), (MANIFEST, b'"format_version"')):
        if files.size(path := files.join(folder, name)) and key in files.read_bytes(path, 256):
            return True
    has_manifest = files.size(files.join(folder, MANIFEST)) is not None
    return has_manifest and files.is_folder(files.join(folder, INDEX))


def _why_none(root: str) -> str:
    if not files.exists(root):
        return "There is no such folder. Check the path."
    if files.exists(files.join(root, BUILD)):
        return "Its build is unfinished: run its command again."
    names = files.list_folder(root) if files.is_folder(root) else []
    if inside := [name for name in names if files.exists(files.join(root, name, MANIFEST))]:
        return f"Pass one of the datasets in it as --data_dir: {quoted_list(inside)}."
    return "Pass the --output_dir of a prepare command as --data_dir."


def with_inherited_keys(before: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """A key that a sidecar's line lacks keeps its value, unless the line has new `rows`."""
    return entry if "rows" in entry else before | entry
