"""`inspect`: shows a dataset's manifest and examples, or what it can infer from bare files."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill.config.tools import InspectConfig
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset
from shardmill.dataset.record_reading import DAMAGE_ERRORS, open_shard
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.readers.examples import Example, read_example
from shardmill.readers.frames import DamagedFrame, messages_in
from shardmill.tokenization.loading import read_tokenizer
from shardmill.tools import record_files
from shardmill.tools.inspect.examples import ShownExample, show_example, show_examples
from shardmill.tools.record_files import RecordFile

# Files without a manifest have no index, so reading stops at these limits. Their features are
# inferred from the first records.
_MAX_BYTES, _MAX_RECORDS, _MAX_FILES, _RECORDS_FOR_FEATURES = 32 << 20, 100_000, 20, 1000


@dataclasses.dataclass(frozen=True)
class Inspection:
    """The result of `inspect`: a dataset's `manifest`, or bare `files` and what was `inferred`."""

    location: str
    samples: list[ShownExample]
    manifest: Manifest | None = None
    files: Sequence[dict[str, Any]] = ()
    inferred: dict[str, Any] = dataclasses.field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        examples = [one.as_json("split" if self.manifest else "file") for one in self.samples]
        if self.manifest:
            return {"manifest": self.manifest, "examples": examples}
        return {"files": list(self.files), **self.inferred, "examples": examples}


def inspect(config: InspectConfig) -> dict[str, Any]:
    """Returns what `inspect --json` prints."""
    return run_inspection(config).as_json()


@explaining_os_errors()
def run_inspection(config: InspectConfig) -> Inspection:
    found = record_files.dataset_or_files(config.data_dir, config.split)
    if not isinstance(found, Dataset):
        return _inspect_files(found, config)
    if config.tokenizer:
        raise ShardmillError(f"{found.root} has its own tokenizer. Leave --tokenizer out.")
    splits, wanted = found.listed_splits(config.split), config.start + config.limit
    if config.start >= (most := max(split.examples for split in splits)):
        raise ShardmillError(f"--start is {config.start:,}, but the last example is {most - 1:,}.")
    samples = [
        sample
        for split in splits
        for sample in show_examples(
            found, split, [range(config.start, min(wanted, split.examples))]
        )
    ]
    return Inspection(found.root, samples, found.manifest)


def _inspect_files(found: Sequence[RecordFile], config: InspectConfig) -> Inspection:
    """Inspects files without a manifest. `--start` and `--limit` count across all the files."""
    tokenizer = read_tokenizer(config.tokenizer)[0] if config.tokenizer else None
    wanted, samples = range(config.start, config.start + config.limit), list[ShownExample]()
    entries, first_examples = [], list[Example]()
    records = size = 0

    def enough() -> bool:
        return records >= wanted.stop and (size > _MAX_BYTES or records > _MAX_RECORDS)

    for place, file in enumerate(found):
        count, whole = 0, not (enough() or (place >= _MAX_FILES and records >= wanted.stop))
        for message in _messages(file) if whole else ():
            if enough():
                whole = False
                break
            if records in wanted or records < _RECORDS_FOR_FEATURES:
                if (example := read_example(message)) is None:
                    raise ShardmillError(
                        f"Record {count:,} of {file.path} is not a tf.train.Example, which is all "
                        "that inspect can show. `shardmill verify` can check its frames."
                    )
                first_examples += [example] * (records < _RECORDS_FOR_FEATURES)
                if records in wanted:
                    samples.append(show_example(file.name, count, example, None, tokenizer))
            count, records, size = count + 1, records + 1, size + len(message)
        compression = "gzip" if file.gzipped else "none"
        entry = {"file": file.name, "bytes": file.size, "compression": compression}
        entries.append(entry | {"records": count if whole else None})
    features = record_files.infer_features(first_examples)
    inferred = {
        "task": record_files.task_of(features),
        "sampled": len(first_examples),
        "features": features,
    }
    return Inspection(found[0].path, samples, files=entries, inferred=inferred)


def _messages(file: RecordFile) -> Iterator[bytes]:
    count = 0
    try:
        with open_shard(file.path, file.gzipped) as stream:
            for message in messages_in(stream):
                yield message
                count += 1
    except DAMAGE_ERRORS as error:
        why = error if isinstance(error, DamagedFrame) else "the gzip stream is damaged"
        raise ShardmillError(
            f"{file.path}, record {count:,}: {why}. `shardmill verify` lists all of the damage, "
            "and `shardmill merge` can adopt the rest."
        ) from None
