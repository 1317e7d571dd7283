"""Links, copies or rewrites a member's files into the merged dataset."""

import collections
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.builds.shard_writer import index_entries, writing_shard
from shardmill.dataset.folder import index_name, seek_table_name, shard_name, sidecar_name
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.record_scanner import RecordScanner
from shardmill.dataset.records import encode_records, schema_of
from shardmill.errors import MachineError
from shardmill.jit import Ints
from shardmill.tasks import registry
from shardmill.tokenization.batches import offsets_from_lengths
from shardmill.tokenization.template import Template
from shardmill.tools.merge.members import Member
from shardmill.tools.merge.totals import (
    SOURCE_FEATURE,
    has_source_ids,
    merged_features,
    split_names,
)
from shardmill.tools.verify.invariants import Invariants

LINKED, COPIED, REWRITTEN = "linked", "copied", "rewritten"


@dataclasses.dataclass(frozen=True)
class FileMove:
    """A file to transfer under the new `name`. `manifest_key` is "shards" or "sidecars"."""

    member: Member
    split: str
    manifest_key: str
    entry: Mapping[str, Any]
    name: str
    features: Mapping[str, Any]
    """The features of the merged split."""

    @property
    def path(self) -> str:
        return files.join(self.member.root, self.entry["file"])


def list_moves(header: Manifest, members: Sequence[Member]) -> Iterator[FileMove]:
    for split in split_names(members):
        features = merged_features(header, members, split)
        by_kind = collections.defaultdict[str, list[tuple[Member, Any]]](list)
        for member in members:
            own = member.manifest["splits"].get(split, {})
            by_kind[""] += [(member, shard) for shard in own.get("shards", ())]
            for entry in own.get("sidecars", ()):
                folder, suffix = os.path.dirname(entry["file"]), os.path.splitext(entry["file"])[1]
                by_kind[f"{folder}/{{}}{suffix}"].append((member, entry))
        for kind, entries in by_kind.items():
            for number, (member, entry) in enumerate(entries):
                place = (split, number, len(entries))
                name = sidecar_name(kind, *place) if kind else shard_name(*place)
                yield FileMove(
                    member, split, "sidecars" if kind else "shards", entry, name, features
                )


@dataclasses.dataclass(frozen=True)
class FileMover:
    """Transfers files. `header` is the merged manifest's top level, and `link` is --link."""

    header: Manifest
    template: Template
    link: bool | None

    def place(self, move: FileMove, attempt: Attempt) -> dict[str, Any]:
        """Transfers one file. Returns its new manifest `entry`, and `how` it was transferred."""
        member, new_ids = move.member, self._new_ids(move)
        if move.manifest_key == "sidecars":
            return {
                "how": self._link_or_copy(move, attempt),
                "entry": {**move.entry, "file": move.name},
            }
        has_faults = member.adopted and member.manifest["splits"][move.split]["dropped"]
        differs = (
            self._new_shapes(move) or member.manifest["compression"] != self.header["compression"]
        )
        if new_ids or has_faults or differs:
            return {"how": REWRITTEN, "entry": self._rewrite(move, attempt, new_ids)}
        index = index_name(move.name)
        with attempt.publishing(index) as output:
            if member.adopted:
                for block in (scanner := self._scanner(move)):
                    output.write(index_entries(block.offsets, block.lengths))
                _require_unchanged(move, scanner.scan.checksum)
            else:
                output.write(files.read_bytes(files.join(member.root, move.entry["index"])))
        entry = {**move.entry, "file": move.name, "index": index}
        if table := entry.get("seek_table"):
            entry["seek_table"] = {**table, "file": seek_table_name(move.name)}
            own = dataclasses.replace(move, entry=table, name=entry["seek_table"]["file"])
            self._link_or_copy(own, attempt)
        return {"how": self._link_or_copy(move, attempt), "entry": entry}

    def _new_ids(self, move: FileMove) -> dict[str, Ints]:
        """Returns, for each feature that must change, the new id of each old one."""
        member, header = move.member, self.header
        split = member.manifest["splits"][move.split]
        if (records := registry.records_for(header)).has_label_map and split["labelled"]:
            feature, own = records.label_map_feature, member.manifest["labels"]
            merged_names = header["labels"]
        elif has_source_ids(header):
            feature, own, merged_names = "source_id", member.sources, header["sources"]
        else:
            return {}
        if feature in split["features"] and merged_names[: len(own)] == own:
            return {}
        ids = {name: number for number, name in enumerate(merged_names)}
        return {feature: np.array([ids[name] for name in own], np.int64)}

    def _new_shapes(self, move: FileMove) -> dict[str, Any]:
        """Returns the entries of the features that must grow."""
        own = move.member.manifest["splits"][move.split]["features"]
        return {name: form for name, form in move.features.items() if form != own[name]}

    def _link_or_copy(self, move: FileMove, attempt: Attempt) -> str:
        stored = {key: move.entry[key] for key in ("bytes", "crc32c")}
        wanted = not move.member.adopted if self.link is None else self.link
        if wanted and attempt.link(move.path, move.name, stored):
            return LINKED
        with attempt.publishing(move.name) as output:
            output.copy(move.path)
            _require_unchanged(move, f"{output.checksum:08x}")
        return COPIED

    def _scanner(self, move: FileMove) -> RecordScanner:
        manifest = move.member.manifest
        features, gzipped = (
            manifest["splits"][move.split]["features"],
            manifest["compression"] == "gzip",
        )
        return RecordScanner(move.path, gzipped, features, Invariants(manifest, self.template))

    def _rewrite(
        self, move: FileMove, attempt: Attempt, new_ids: Mapping[str, Ints]
    ) -> dict[str, Any]:
        features = move.member.manifest["splits"][move.split]["features"]
        features = features | (SOURCE_FEATURE if "source_id" in new_ids else {})
        grown, records = self._new_shapes(move), registry.records_for(self.header)
        schema = schema_of(features | grown)
        with writing_shard(attempt, move.name, self.header["compression"]) as shard:
            for block in (scanner := self._scanner(move)):
                if not (new_ids or grown):
                    shard.add(block.framed(), offsets_from_lengths(block.sizes), block.lengths)
                    continue
                old, zeros = block.columns, np.zeros(len(block.places), np.int64)
                old = old | {name: _padded(old[name], one["shape"]) for name, one in grown.items()}
                changed = {
                    name: records.renumbered(old.get(name, zeros), ids)
                    for name, ids in new_ids.items()
                }
                shard.add(*encode_records(schema, old | changed), block.lengths)
            _require_unchanged(move, scanner.scan.checksum)
        return shard.entry


def _padded(rows: Ints, shape: Sequence[int]) -> Ints:
    return np.pad(
        rows, [(0, 0), *((0, new - old) for new, old in zip(shape, rows.shape[1:], strict=True))]
    )


def _require_unchanged(move: FileMove, checksum: str) -> None:
    if checksum != move.entry["crc32c"]:
        raise MachineError(
            f"{move.path} changed during the job. Run the command again once it is complete."
        )
