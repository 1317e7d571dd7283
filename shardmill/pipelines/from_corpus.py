"""The base transform of the commands that read a corpus."""

from typing import Any

from shardmill.pipelines.build import BuildConfig
from shardmill.pipelines.prepare import Prepare
from shardmill.pipelines.read import dedup, piping
from shardmill.pipelines.read.corpus import SliceCorpus


class PrepareFromCorpus(Prepare[BuildConfig]):
    """Its units are slices, and they are read without their duplicates."""

    def _units(self, root: Any) -> Any:
        first_pass = dedup.first_pass(self._build, super()._reader())
        return root | SliceCorpus(self._build, self._listing_stages, first_pass)

    def _reader(self) -> piping.Read:
        return piping.once_only(self._build.ledger, super()._reader())

    def _context(self, units: Any) -> list[Any]:
        return dedup.find_all_duplicates(self._build, units)
