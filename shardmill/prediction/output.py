"""`predictions.jsonl`: a line for each input, in their order."""

import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.prediction.job import PredictJob
from shardmill.readers.chunks import LineIssue
from shardmill.training.engines.base import NOT_FINITE

PREDICTIONS = "predictions.jsonl"

_log = logging.getLogger(__name__)


def write_rows(job: PredictJob, rows: Iterable[dict[str, Any]]) -> dict[str, int]:
    count = unread = 0
    with job.writing([PREDICTIONS]) as (stream,):
        for made in rows:
            stream.write(json_line(made))
            count += "error" not in made
            if "error" in made and (unread := unread + 1) == 1:
                first = f"{made['file']}, line {made['line']} ({made['error']})"
    if unread:
        _log.warning(f"{unread:,} of the rows could not be read. The first is {first}.")
    return {job.path(PREDICTIONS): count}


def in_line_order(
    name: str, made: Iterable[tuple[int, dict[str, Any]]], dropped: Iterable[LineIssue]
) -> Iterator[dict[str, Any]]:
    errors = ((r.line, {"error": f"{r.reason}: {r.detail}".removesuffix(": ")}) for r in dropped)
    for line, one in sorted([*made, *errors], key=lambda pair: pair[0]):
        yield {"file": name, "line": line, **one}


def json_line(value: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise ShardmillError(NOT_FINITE) from None
    return f"{text}\n".encode(errors="backslashreplace")
