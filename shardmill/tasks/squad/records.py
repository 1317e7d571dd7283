"""How the tools that look at a dataset read these records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from shardmill.features.schema import Schema
from shardmill.tasks.records import FeatureForms, WindowRecords
from shardmill.tasks.squad.examples import SquadConverter


class SquadRecords(WindowRecords):
    manifest_keys: ClassVar = {"version_2_with_negative": bool}
    stats: ClassVar = {"unanswerable": ("unanswerable questions", "{:,}"), **WindowRecords.stats}

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        return cls.describe_windows("SQuAD", SquadConverter)

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return "unique_ids" in features

    @property
    def title(self) -> str:
        return "SQuAD 2.0" if self.header["version_2_with_negative"] else "SQuAD"

    def merged_keys(self, manifests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {"version_2_with_negative": any(m["version_2_with_negative"] for m in manifests)}

    def merged_stats(self, parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        counted = all("answers_in_no_window" in part for part in parts)
        if not (counted and self.header["version_2_with_negative"]):
            return {}
        return {"unanswerable": sum(part.get("unanswerable", 0) for part in parts)}
