"""Reads a request's body, in the forms that TensorFlow Serving takes, and refuses a large one."""

import asyncio
import dataclasses
import json
from collections.abc import Collection
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from shardmill.config.serving import ServeConfig
from shardmill.errors import BadInput, ShardmillError, quoted_list
from shardmill.prediction.instances import require_top_k

_BODY_SECONDS = 30
_FORM = 'Send {"instances": [...]}.'


@dataclasses.dataclass(frozen=True)
class PredictRequest:
    """If it `is_columnar`, the instances came as a list for each key."""

    instances: Any
    is_columnar: bool
    top_k: int | None

    @classmethod
    async def read(cls, request: Request, config: ServeConfig) -> "PredictRequest":
        asked = await json_of(request, config, _FORM)
        if len(asked.keys() & {"instances", "inputs"}) != 1:
            raise ShardmillError(f'The body needs either "instances" or "inputs". {_FORM}')
        if asked.get("signature_name") == "serving_default":
            del asked["signature_name"]
        refuse_other_keys(asked, ("instances", "inputs", "top_k"), _FORM)
        try:
            require_top_k(asked.get("top_k"))
        except BadInput as fault:
            raise ShardmillError(f"The body is wrong: {fault.detail}.") from None
        instances = _rows_of(asked["inputs"]) if "inputs" in asked else asked["instances"]
        if isinstance(instances, list):
            require_modest(instances, config)
        return cls(instances, "inputs" in asked, asked.get("top_k"))


def _rows_of(inputs: Any) -> Any:
    if not isinstance(inputs, dict):
        return inputs
    sizes = {len(column) if isinstance(column, list) else None for column in inputs.values()}
    if len(sizes) != 1 or None in sizes:
        raise ShardmillError(
            'Each of the "inputs" must be a list, and all must be equally long, such as '
            '{"inputs": {"text": ["a", "b"]}}.'
        )
    return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]


def refuse_other_keys(asked: dict[str, Any], known: Collection[str], form: str) -> None:
    if unknown := asked.keys() - known:
        raise ShardmillError(f"The body has {quoted_list(unknown, 3)}, which is not served. {form}")


async def json_of(request: Request, config: ServeConfig, form: str) -> dict[str, Any]:
    try:
        asked = json.loads(await _body_of(request, config))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ShardmillError(f"The body is not JSON: {error.msg}, at {place}. {form}") from None
    except (ValueError, RecursionError) as error:
        why = "is not UTF-8" if isinstance(error, UnicodeError) else "has too deep or long a value"
        raise ShardmillError(f"The body {why}. {form}") from None
    return asked if isinstance(asked, dict) else {}


async def _body_of(request: Request, config: ServeConfig) -> bytes:
    body, most = bytearray(), config.max_request_bytes
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if max(len(body), int(request.headers.get("content-length", 0))) > most:
                    raise HTTPException(
                        413, f"The body is over --max_request_bytes={most}. Send less at once."
                    )
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not come within {_BODY_SECONDS} s.") from None
    return bytes(body)


def require_modest(given: list[Any], config: ServeConfig) -> None:
    """Few bytes can be much work, and one request has the model to itself."""
    objects = [one for one in given if isinstance(one, dict)]
    contexts = (one["context"] for one in objects if isinstance(one.get("context"), str))
    sizes = {
        "max_instances": len(given),
        "max_context_characters": sum(map(len, contexts)),
        "max_table_cells": sum(_cells(one.get("table")) for one in objects),
    }
    for flag, size in sizes.items():
        if size > (most := getattr(config, flag)):
            raise HTTPException(413, f"The request is over --{flag}={most}. Send less at once.")


def _cells(table: Any) -> int:
    lines = table.values() if isinstance(table, dict) else table if isinstance(table, list) else ()
    return sum(max(1, len(line)) for line in lines if isinstance(line, list))
