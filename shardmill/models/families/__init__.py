"""The kinds of encoder. Each is one file, and one entry here or in a task's declaration."""

import functools

from shardmill.lazy import resolve
from shardmill.models.families.albert import ALBERT
from shardmill.models.families.base import EncoderFamily
from shardmill.models.families.bert import BERT
from shardmill.models.families.distilbert import DISTILBERT
from shardmill.models.families.modernbert import MODERNBERT
from shardmill.models.families.roberta import ROBERTA, XLM_ROBERTA
from shardmill.tasks import registry


@functools.cache
def all_families() -> tuple[EncoderFamily, ...]:
    of_tasks = (name for task in registry.all_tasks() for name in task.encoder_families)
    return (BERT, ALBERT, DISTILBERT, ROBERTA, XLM_ROBERTA, MODERNBERT, *map(resolve, of_tasks))


def family_named(name: str) -> EncoderFamily:
    return next(family for family in all_families() if family.name == name)
