"""`merge`: reads and checks every member, and only then writes."""

import collections
import functools
import json
import logging
from collections.abc import Sequence
from typing import Any

from shardmill import files
from shardmill.config.datasets import MergeConfig
from shardmill.dataset.cards import write_cards
from shardmill.dataset.checking.threads import map_files
from shardmill.dataset.claiming import claim, damaged_files, require_claimable
from shardmill.dataset.folder import DROPPED, MANIFEST, TOKENIZER, DatasetFolder
from shardmill.dataset.jobs import describe_job
from shardmill.dataset.ledger import Ledger, Stage
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.merging import agreement, totals
from shardmill.dataset.merging.adopting import as_members, read_file
from shardmill.dataset.merging.claims import corrections
from shardmill.dataset.merging.inputs import Given, GivenDataset, GivenRecords, sort_inputs
from shardmill.dataset.merging.members import Member, read_dataset
from shardmill.dataset.merging.old_records import Layout, layout_of
from shardmill.dataset.merging.placing import Move, Placer, list_moves
from shardmill.dataset.tally import NOTES_PER_REASON
from shardmill.errors import ShardmillError, explaining_os_errors, listing
from shardmill.features.labels import MAX_LABELS
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import load_tokenizer
from shardmill.version import VERSION

_PLACE = Stage("place", "Writing shards", "bytes")
_ONLY_FOR_ADOPTING = ("tokenizer", "do_lower_case", "strip_accents", "objective", "labels")

_log = logging.getLogger(__name__)


@explaining_os_errors()
def merge(config: MergeConfig) -> Manifest:
    """Writes one dataset from all that is given, and returns the contents of `meta_data.json`."""
    given = sort_inputs(config)
    tokenizer = _tokenizer(given, config)
    layouts = {
        one: layout_of(one, tokenizer, given.claims, config)
        for one in given.members
        if isinstance(one, GivenRecords)
    }
    _require_mergeable(given, layouts)
    headers = [_header(one, layouts) for one in given.members]
    splits = {
        name
        for one, header in zip(given.members, headers, strict=True)
        for name in ([one.split] if isinstance(one, GivenRecords) else header["splits"])
    }
    versions, source = {"shardmill": VERSION}, config.tokenizer or ""
    job = describe_job(
        "merge", config.recorded(), sorted(splits), tokenizer, source, given.files, versions
    )
    ledger = Ledger(DatasetFolder(files.locate(config.output_dir)), job["fingerprint"])
    require_claimable(ledger.folder, job, config.overwrite)
    if not config.overwrite and (finished := _finished(ledger)):
        _log.info("%s already holds this merge; there is nothing to do.", config.output_dir)
        return finished

    members = _read_members(given, layouts, tokenizer, config)
    adopted = {member.name: member.manifest for member in members if member.adopted}
    leaks = list(agreement.leaks(members))
    members, warnings = agreement.without_repeats(members)
    agreement.require_alike([(member.name, member.manifest) for member in members])
    agreement.require_same_labelling(members)
    warnings += leaks
    warnings += corrections(given.claims, adopted, {member.name: member.root for member in members})
    with files.locked(ledger.folder.root):
        finished = claim(ledger.folder, job, config.overwrite)
        return finished or _write(ledger, members, tokenizer, warnings, config)


def _finished(ledger: Ledger) -> Manifest | None:
    manifest = files.read_json(ledger.folder.path(MANIFEST))
    whole = ledger.holds_folder() and damaged_files(ledger.folder, manifest) == []
    return manifest if whole else None


def _tokenizer(given: Given, config: MergeConfig) -> Tokenizer:
    datasets = [one.dataset for one in given.members if isinstance(one, GivenDataset)]
    if len(datasets) == len(given.members):
        for name in _ONLY_FOR_ADOPTING:
            if getattr(config, name) is not None:
                raise ShardmillError(
                    f"--{name} describes adopted records, but only datasets are given, which "
                    "describe themselves. Leave it out."
                )
    casing = {"do_lower_case": config.do_lower_case, "strip_accents": config.strip_accents}
    if not config.tokenizer and not datasets:
        raise ShardmillError(
            "Records do not say which tokenizer made them. Pass that as --tokenizer: the "
            "vocab.txt or SentencePiece model that their script was given."
        )
    if config.tokenizer or any(value is not None for value in casing.values()):
        return load_tokenizer(config.tokenizer or datasets[0].root, **casing)
    return datasets[0].tokenizer


def _header(one: GivenDataset | GivenRecords, layouts: dict[GivenRecords, Layout]) -> Manifest:
    return one.dataset.manifest if isinstance(one, GivenDataset) else layouts[one].header


def _require_mergeable(given: Given, layouts: dict[GivenRecords, Layout]) -> None:
    """Refuses what shows before any file is read to its end."""
    headers = [(one.name, _header(one, layouts)) for one in given.members]
    agreement.require_alike(headers)
    for one in given.members:
        agreement.require_nameable(one.name, one.source, _header(one, layouts))
    unnamed = [n for n, h in headers if h["task"] == "classification" and not h["labels"]]
    for name, header in headers if unnamed else ():
        if (labels := header["labels"] or []) != list(map(str, range(len(labels)))):
            raise ShardmillError(
                f"{name} has the labels {listing(labels)}, but {unnamed[0]} has only ids. Pass "
                "the names of those, in their order, as --labels."
            )


def _read_members(
    given: Given, layouts: dict[GivenRecords, Layout], tokenizer: Tokenizer, config: MergeConfig
) -> list[Member]:
    readings = list(
        map_files(
            "Counting records",
            lambda one: read_file(one, layouts[one], tokenizer, config),
            list(layouts),
            [one.file.size for one in layouts],
            config,
        )
    )
    for split in dict.fromkeys(one.split for one in layouts):
        names = [one.name for one in layouts if one.split == split]
        _log.info("Adopting as %s: %s.", split, listing(names, 5))
    stated = max((claim.number("num_labels") or 0 for claim in given.claims), default=0)
    adopted = iter(as_members(readings, min(stated, MAX_LABELS)) if readings else ())
    return [
        read_dataset(one, config) if isinstance(one, GivenDataset) else next(adopted)
        for one in given.members
    ]


def _write(
    ledger: Ledger,
    members: Sequence[Member],
    tokenizer: Tokenizer,
    warnings: Sequence[str],
    config: MergeConfig,
) -> Manifest:
    ledger.open()
    header, moves = totals.united_header(members), list(list_moves(members))
    placer = Placer(header, tokenizer.cls_id, config.link)

    def place(numbered: tuple[int, Move]) -> dict[str, Any]:
        return ledger.once(_PLACE, numbered[0], functools.partial(placer.place, numbered[1])).result

    sizes = [move.entry["bytes"] for move in moves]
    results = list(map_files(_PLACE.title, place, list(enumerate(moves)), sizes, config))
    placed: dict[str, Any] = {move.split: {"shards": [], "sidecars": []} for move in moves}
    ways = collections.Counter[str]()
    for move, result in zip(moves, results, strict=True):
        placed[move.split][move.among].append(result["entry"])
        ways[result["how"]] += move.among == "shards"
    _log.info("Shards: %s.", ", ".join(f"{count:,} {how}" for how, count in (+ways).items()))

    manifest = totals.merged_manifest(header, members, placed, warnings)
    for name, data in tokenizer.as_files().items():
        ledger.publish(f"{TOKENIZER}/{name}", data)
    ledger.publish(DROPPED, _dropped_lines(members))
    write_cards(ledger.folder, manifest)
    ledger.publish(MANIFEST, files.json_bytes(manifest))
    ledger.close()
    return manifest


def _dropped_lines(members: Sequence[Member]) -> bytes:
    listed, lines = collections.Counter[tuple[str, str]](), []
    for member in members:
        for entry in member.dropped:
            listed[key := (entry["split"], entry["reason"])] += 1
            if entry["split"] in member.manifest["splits"] and listed[key] <= NOTES_PER_REASON:
                lines.append(json.dumps(entry) + "\n")
    return "".join(lines).encode()
