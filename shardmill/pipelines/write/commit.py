"""The last stage of a build: adds up the counts and writes the manifest."""

import sys
from collections.abc import Callable
from typing import Any

from shardmill import files
from shardmill.builds.cards import write_cards
from shardmill.builds.ledger import Receipts
from shardmill.builds.manifest import dropped_lines, make_manifest
from shardmill.builds.tally import Tally
from shardmill.config.prepare import PrepareConfig
from shardmill.dataset.folder import DROPPED, REPAIR, damaged_files
from shardmill.dataset.manifest import Manifest
from shardmill.errors import MachineError
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.parts import WritePlan


def commit_dataset(
    build: Build[PrepareConfig],
    clean_up: bool,
    joined: Receipts,
    written: Receipts,
    plan: WritePlan,
) -> Manifest:
    return commit(build, clean_up, lambda: _describe(build, joined, written, plan))


def commit(build: Build[Any], clean_up: bool, describe: Callable[[], Manifest]) -> Manifest:
    """Writes and returns the manifest. With `clean_up`, it also removes the working files.

    An earlier attempt may have written the manifest already, and died while cleaning up. Before
    that, a manifest could also be a late one from the job that this one has displaced.
    """
    if not (manifest := build.ledger.manifest()) or build.ledger.is_open():
        repair = files.read_json(build.folder.path(REPAIR))
        manifest = repair["manifest"] if repair else describe()
        if damaged := damaged_files(build.folder, manifest):
            if repair:
                build.ledger.publish(REPAIR, files.json_bytes(repair | {"files": damaged}))
            raise MachineError(
                f"{build.folder.path(damaged[0])} was removed or changed during the job. Run the "
                "same command again."
            )
        build.ledger.require_open()
        with build.ledger.fenced():
            write_cards(build.folder, manifest, replace=not repair)
            build.folder.publish_manifest(manifest, build.ledger.require_open)
    if clean_up:
        build.ledger.close()
    return manifest


def _describe(
    build: Build[PrepareConfig], joined: Receipts, written: Receipts, plan: WritePlan
) -> Manifest:
    """Returns the manifest that the receipts add up to, and writes the list of dropped inputs."""
    whole = {receipt.result["file"]: receipt.result for receipt in joined}
    tallies = {split: Tally.sum([tally]) for split, tally in plan.inputs.items()}
    entries: dict[str, dict[str, dict[str, Any]]] = {split: {} for split in plan.inputs}
    sidecars: dict[str, list[dict[str, Any]]] = {split: [] for split in plan.inputs}
    for receipt in written:
        split = receipt.result["split"]
        sidecars[split] += receipt.result["sidecars"]
        tallies[split].add_json(receipt.result["tally"], {})
        for piece in receipt.result["pieces"]:
            entry = {sys.intern(key): value for key, value in piece.items() if key != "shard"}
            entries[split][piece["shard"]] = whole.get(piece["shard"], entry)

    plan.count_late_drops(tallies)
    build.ledger.publish(DROPPED, dropped_lines(tallies))
    return make_manifest(
        plan.describe(tallies),
        build.settings,
        build.tokenizer_identity,
        build.tokenizer_source,
        plan.schemas,
        tallies,
        {split: list(by_name.values()) for split, by_name in entries.items()},
        sidecars,
    )
