"""What every command that builds from a corpus does before its own work on each slice."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Self

from shardmill.builds.ledger import Stage
from shardmill.config.reading import ReadingConfig
from shardmill.files import InputFile
from shardmill.pipelines.read import dedup
from shardmill.pipelines.read.corpus import SliceCorpus
from shardmill.readers.corpora.cleaning import Cleaner
from shardmill.readers.corpora.sampling import by_source, peek


@dataclasses.dataclass(frozen=True)
class CheckedCorpus:
    """A corpus whose first files, lists and filters have been tried.

    `text_bytes` estimates its size once unpacked. `settings` has what the build must record in
    place of the flags that name files, and `other_paths` lists those files.
    """

    sources: Mapping[str, Sequence[InputFile]]
    text_bytes: float
    settings: dict[str, Any]
    other_paths: Sequence[str]
    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, config: ReadingConfig, inputs: Sequence[InputFile]) -> Self:
        """Raises if something is of the wrong kind, so that nothing has been written by then."""
        cleaners = [Cleaner(config, source) for source in config.sources()]
        settings: dict[str, Any] = {"source": list(config.sources())}
        for cleaner in cleaners:
            for flag, digests in cleaner.check_files().items():
                settings[flag] = list(dict.fromkeys([*settings.get(flag, ()), *digests]))
        sources, text_bytes = by_source(inputs), 0.0
        with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
            for own in sources.values():
                origin, stored = peek(own[0], config, 0, scratch)
                text_bytes += max(1, origin.size / max(1, stored)) * sum(file.size for file in own)
        paths = [path for cleaner in cleaners for path in cleaner.paths]
        stages = (*SliceCorpus.stages_for(inputs), *dedup.stages_for(config))
        return cls(sources, text_bytes, settings, paths, stages)
