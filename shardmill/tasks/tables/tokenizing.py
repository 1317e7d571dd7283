"""The stage that converts one chunk of tables, and stores the arrays of its examples."""

import collections
from collections.abc import Sequence
from typing import Any

from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Stage
from shardmill.builds.tally import InputIssue, Tally
from shardmill.features.windows import NOT_PLACED
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan import overlap
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.rng import key_for, uniform
from shardmill.tasks.tables.config import PRETRAINING, TABFACT, TablesConfig
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.converting import (
    EXPECTED_DROPS,
    ConversionOptions,
    ConvertedQuestion,
    convert,
)
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, LABELS, Conversation, Table
from shardmill.tasks.tables.features.pretraining import convert_for_pretraining
from shardmill.tasks.tables.features.questions import Arrays
from shardmill.tasks.tables.interaction_writer import interaction_parts
from shardmill.tokenization.batches import as_array

CONVERT = Stage("tokenize", "Converting", "questions")


def convert_chunk(
    by_column: bool,
    build: Build[TablesConfig],
    attempt: Attempt,
    chunk: ChunkLocation[list[Conversation]],
) -> dict[str, Any]:
    """Stores a chunk's arrays, named `SPLIT/NAME`, and returns each split's tally."""
    config, file = build.config, chunk.source.file
    by_split = collections.defaultdict(list)
    for conversation in chunk.read(build.folder):
        is_dev = file.split == "train" and _is_held_out(conversation, config)
        by_split["dev" if is_dev else file.split].append(conversation)
    stored, result = dict[str, Any](), {}
    for split, own in by_split.items():
        converting = _for_pretraining if config.task_name == PRETRAINING else _for_questions
        tally, styles = Tally(), CellStyles(by_column)
        arrays, outcomes = converting(build, own, split, file.name, tally, styles)
        tally.count(misread_cells=styles.misread)
        if config.write_interactions != "none":
            arrays = {**arrays, **interaction_parts(outcomes, config.write_interactions == "text")}
        stored |= {f"{split}/{name}": array for name, array in arrays.items()}
        result[split] = tally.to_json()
        attempt.amount += tally.counts["inputs_read"]
    store_arrays(attempt, stored)
    return result


def _is_held_out(conversation: Conversation, config: TablesConfig) -> bool:
    table = conversation.table
    if not (config.pretraining_dev_fraction and isinstance(table, Table)):
        return False
    return uniform(key_for(config.random_seed, f"dev {table.id!a}"), 0) < config.dev_fraction


def _for_questions(
    build: Build[TablesConfig],
    own: Sequence[Conversation],
    split: str,
    file: str,
    tally: Tally,
    styles: CellStyles,
) -> tuple[Arrays, list[ConvertedQuestion]]:
    config, training = build.config, split == "train"
    rules = ConversionOptions(
        config.task_name, config.max_seq_length, config.drop_rows_to_fit, training, styles
    )
    converted = convert(own, rules, build.tokenizer)
    tally.count(inputs_read=len(converted.outcomes), **converted.counts)
    for outcome in sorted(converted.outcomes, key=lambda outcome: outcome.question.line):
        question, answer, fault = outcome.question, outcome.answer, outcome.fault
        for reason in question.repairs:
            tally.repaired.add(InputIssue(reason, file, question.line, "", question.id))
        if fault:
            findings = tally.repaired if outcome.placement else tally.dropped
            kept_anyway = outcome.placement and fault.reason in EXPECTED_DROPS
            reason = NOT_PLACED if kept_anyway else fault.reason
            findings.add(InputIssue(reason, file, question.line, fault.detail, question.id))
        tally.counts["inputs_used"] += bool(outcome.placement)
        tally.counts["unlabelled"] += answer is None
        if answer and answer.valid and outcome.placement:
            name = (
                LABELS[answer.label or 0]
                if config.task_name == TABFACT
                else AGGREGATIONS[answer.aggregation]
            )
            tally.counts.update(["labelled", f"label {name}"])
    sidecar = {} if training else {"sidecar": as_array(converted.sidecar())}
    asked = (f"{one.table.id}\n{one.question.text}" for one in converted.outcomes if one.table)
    digests = {overlap.EXAMPLE_DIGESTS: overlap.digests_of(asked)}
    return {**converted.arrays, **sidecar, **digests}, converted.outcomes


def _for_pretraining(
    build: Build[TablesConfig],
    own: Sequence[Conversation],
    split: str,
    file: str,
    tally: Tally,
    styles: CellStyles,
) -> tuple[Arrays, list[ConvertedQuestion]]:
    arrays, faults, counts = convert_for_pretraining(own, build.config, build.tokenizer, styles)
    tally.count(inputs_read=len(own), inputs_used=faults.count(None), **counts)
    for conversation, fault in zip(own, faults, strict=True):
        if fault:
            line = conversation.questions[0].line
            tally.dropped.add(InputIssue(fault.reason, file, line, fault.detail, conversation.id))
    return arrays, [ConvertedQuestion(one, question) for one in own for question in one.questions]
