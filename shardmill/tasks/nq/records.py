"""How the tools that look at a dataset read these records."""

from collections.abc import Iterator

from shardmill.features.decoding import RecordValues, first_value, named_fact
from shardmill.features.schema import Schema
from shardmill.tasks.nq.examples import ANSWER_TYPES, NqConverter
from shardmill.tasks.records import Facts, FeatureForms, Limits, WindowRecords


class NqRecords(WindowRecords):
    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        return cls.describe_windows("Natural Questions", NqConverter)

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return "answer_types" in features or "token_map" in features

    @property
    def title(self) -> str:
        return "Natural Questions"

    @property
    def label_feature(self) -> str:
        return "answer_types"

    def value_limits(self) -> Limits:
        return {"answer_types": (len(ANSWER_TYPES), "the types of answer")}

    def facts(self, values: RecordValues) -> Facts:
        yield from super().facts(values)
        if self.labelled and first_value(values, "answer_types"):
            yield from named_fact("answer type", values, "answer_types", ANSWER_TYPES)
