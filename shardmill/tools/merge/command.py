"""`merge`: reads and checks every input before it writes anything."""

import collections
import functools
import json
import logging
from collections.abc import Sequence
from typing import Any

from shardmill import files
from shardmill.builds.cards import write_cards
from shardmill.builds.fingerprint import describe_job
from shardmill.builds.ledger import Ledger, Stage
from shardmill.builds.output_dir import prepare_output_dir, require_usable_output_dir
from shardmill.config.tools import MergeConfig
from shardmill.dataset.folder import (
    DROPPED,
    ISSUES_PER_REASON,
    MANIFEST,
    TOKENIZER,
    DatasetFolder,
    damaged_files,
)
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors, quoted_list
from shardmill.features.labels import MAX_LABELS
from shardmill.tasks import registry
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import load_tokenizer
from shardmill.tools.merge import compatibility, totals
from shardmill.tools.merge.arguments import (
    DatasetInput,
    MergeInputs,
    RecordFileInput,
    classify_inputs,
)
from shardmill.tools.merge.corrections import corrections
from shardmill.tools.merge.file_moves import FileMove, FileMover, list_moves
from shardmill.tools.merge.legacy_files import as_members, read_file
from shardmill.tools.merge.legacy_layout import LegacyLayout, layout_of
from shardmill.tools.merge.members import Member, dataset_member
from shardmill.tools.verify.threads import map_files
from shardmill.version import VERSION

_PLACE = Stage("place", "Writing shards", "bytes")
_ONLY_FOR_ADOPTING = ("tokenizer", "do_lower_case", "strip_accents", "objective", "labels")

_log = logging.getLogger(__name__)


@explaining_os_errors()
def merge(config: MergeConfig) -> Manifest:
    """Merges all the inputs into one dataset, and returns the contents of `meta_data.json`."""
    given = classify_inputs(config)
    tokenizer = _tokenizer(given, config)
    layouts = {
        one: layout_of(one, tokenizer, given.legacy_metadata, config)
        for one in given.members
        if isinstance(one, RecordFileInput)
    }
    _require_mergeable(given, layouts)
    headers = [_header(one, layouts) for one in given.members]
    splits = {
        name
        for one, header in zip(given.members, headers, strict=True)
        for name in ([one.split] if isinstance(one, RecordFileInput) else header["splits"])
    }
    versions, source = {"shardmill": VERSION}, config.tokenizer or ""
    job = describe_job(
        "merge", config.recorded(), sorted(splits), tokenizer, source, given.files, versions
    )
    ledger = Ledger(DatasetFolder(files.locate(config.output_dir)), job["fingerprint"])
    require_usable_output_dir(ledger.folder, job, config.overwrite)
    if not config.overwrite and (finished := _finished(ledger)):
        _log.info("%s already holds this merge; there is nothing to do.", config.output_dir)
        return finished

    members = _read_members(given, layouts, tokenizer, config)
    adopted = {member.name: member.manifest for member in members if member.adopted}
    leak_warnings = list(compatibility.leak_warnings(members))
    members, warnings = compatibility.without_repeated_splits(members)
    compatibility.require_compatible([(member.name, member.manifest) for member in members])
    compatibility.require_same_labelling(members)
    warnings += leak_warnings
    warnings += corrections(
        given.legacy_metadata, adopted, {member.name: member.root for member in members}
    )
    with files.locked(ledger.folder.root) as lock:
        folder, finished = prepare_output_dir(lock, job, config.overwrite)
        ledger = Ledger(folder, ledger.fingerprint, lock)
        return finished or _write(ledger, members, tokenizer, warnings, config)


def _finished(ledger: Ledger) -> Manifest | None:
    manifest = files.read_json(ledger.folder.path(MANIFEST))
    whole = ledger.holds_folder() and damaged_files(ledger.folder, manifest) == []
    return manifest if whole else None


def _tokenizer(given: MergeInputs, config: MergeConfig) -> Tokenizer:
    datasets = [one.dataset for one in given.members if isinstance(one, DatasetInput)]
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


def _header(
    one: DatasetInput | RecordFileInput, layouts: dict[RecordFileInput, LegacyLayout]
) -> Manifest:
    return one.dataset.manifest if isinstance(one, DatasetInput) else layouts[one].header


def _require_mergeable(given: MergeInputs, layouts: dict[RecordFileInput, LegacyLayout]) -> None:
    """Runs the compatibility checks that need no full scan of the files."""
    headers = [(one.name, _header(one, layouts)) for one in given.members]
    compatibility.require_compatible(headers)
    # This fails for an unknown task, which cannot be merged.
    registry.task_named(headers[0][1]["task"])
    for one in given.members:
        compatibility.require_valid_source_name(one.name, one.source, _header(one, layouts))
    unnamed = [n for n, h in headers if registry.records_for(h).has_label_map and not h["labels"]]
    for name, header in headers if unnamed else ():
        if (labels := header["labels"] or []) != list(map(str, range(len(labels)))):
            raise ShardmillError(
                f"{name} has the labels {quoted_list(labels)}, but {unnamed[0]} has only ids. Pass "
                "the names of those, in their order, as --labels."
            )


def _read_members(
    given: MergeInputs,
    layouts: dict[RecordFileInput, LegacyLayout],
    tokenizer: Tokenizer,
    config: MergeConfig,
) -> list[Member]:
    counted = list(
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
        _log.info("Adopting as %s: %s.", split, quoted_list(names, 5))
    stated = max(
        (metadata.number("num_labels") or 0 for metadata in given.legacy_metadata),
        default=0,
    )
    adopted = iter(as_members(counted, min(stated, MAX_LABELS)) if counted else ())
    return [
        dataset_member(one, config) if isinstance(one, DatasetInput) else next(adopted)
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
    moves = list(list_moves(header := totals.merged_header(members), members))
    mover = FileMover(header, tokenizer.template, config.link)

    def place(numbered: tuple[int, FileMove]) -> dict[str, Any]:
        return ledger.once(_PLACE, numbered[0], functools.partial(mover.place, numbered[1])).result

    sizes = [move.entry["bytes"] for move in moves]
    results = list(map_files(_PLACE.title, place, list(enumerate(moves)), sizes, config))
    placed: dict[str, Any] = {move.split: {"shards": [], "sidecars": []} for move in moves}
    ways = collections.Counter[str]()
    for move, result in zip(moves, results, strict=True):
        placed[move.split][move.manifest_key].append(result["entry"])
        ways[result["how"]] += move.manifest_key == "shards"
    _log.info("Shards: %s.", ", ".join(f"{count:,} {how}" for how, count in (+ways).items()))

    manifest = totals.merged_manifest(header, members, placed, warnings)
    for name, data in tokenizer.as_files().items():
        ledger.publish(f"{TOKENIZER}/{name}", data)
    ledger.publish(DROPPED, _dropped_lines(members))
    write_cards(ledger.folder, manifest)
    ledger.folder.publish_manifest(manifest, ledger.require_open)
    ledger.close()
    return manifest


def _dropped_lines(members: Sequence[Member]) -> bytes:
    listed, lines = collections.Counter[tuple[str, str]](), []
    for member in members:
        for entry in member.dropped:
            listed[key := (entry["split"], entry["reason"])] += 1
            if entry["split"] in member.manifest["splits"] and listed[key] <= ISSUES_PER_REASON:
                lines.append(json.dumps(entry) + "\n")
    return "".join(lines).encode()
