"""Stops a build before any shard is written if too much of its input was dropped."""

import math
from collections.abc import Collection, Mapping

from shardmill.builds.manifest import dropped_lines
from shardmill.builds.tally import TOLERATED_BAD_INPUTS, Tally
from shardmill.config.prepare import OutputConfig
from shardmill.dataset.folder import DROPPED
from shardmill.errors import ShardmillError
from shardmill.pipelines.build import Build


def require_usable(
    build: Build[OutputConfig], inputs: Mapping[str, Tally], expected: Collection[str]
) -> None:
    """Raises if a split is empty, or has too many drops for reasons not in `expected`."""
    for split, tally in inputs.items():
        used, limit = tally.counts["inputs_used"], build.config.max_bad_fraction
        bad = sum(n for reason, n in tally.dropped.counts.items() if reason not in expected)
        if used and bad <= max(TOLERATED_BAD_INPUTS, limit * (used + bad)):
            continue
        if not tally.dropped.notes:
            raise ShardmillError(f"The {split} split has no inputs. Check that its files have any.")
        note = min(tally.dropped.notes, key=lambda note: note.reason in expected)
        first = f"The first is {note.place} ({note.reason}): {note.detail}"
        listed = build.folder.path(DROPPED)
        build.ledger.publish(DROPPED, dropped_lines(inputs))
        if not used:
            raise ShardmillError(
                f"Every input of {split} was dropped. {first}. Mend what {listed} lists."
            )
        raise ShardmillError(
            f"{bad:,} of the {used + bad:,} inputs of {split} are malformed, which is more than "
            f"--max_bad_fraction={limit:g} allows. {first}. Mend what {listed} lists, or pass "
            f"--max_bad_fraction={math.ceil(1000 * bad / (used + bad)) / 1000:g} to leave them out."
        )


def require_documents(tally: Tally, expected: Collection[str]) -> None:
    """Raises if nothing is left of a corpus."""
    if tally.counts["inputs_used"] or not tally.dropped.notes:
        return
    counts = ", ".join(f"{n:,} as {reason}" for reason, n in tally.dropped.counts.most_common(5))
    note = tally.dropped.first(tally.dropped.counts.most_common(1)[0][0])
    way = (
        "Loosen the filters" if note.reason in expected else "Check --input_format and --text_field"
    )
    raise ShardmillError(
        f"Every document was dropped: {counts}. The first of these is at {note.place}: "
        f"{note.detail}. {way}."
    )
