"""The routes. Requests, answers and errors have TensorFlow Serving's form."""

import asyncio
import json
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from shardmill.config.serving import ServeConfig
from shardmill.errors import MachineError, ShardmillError, quoted_list
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.serving.batching import Batcher
from shardmill.serving.model import require_answered
from shardmill.serving.openapi import operation_for, page_for
from shardmill.version import VERSION

PREDICT = "/v1/models/default:predict"
_BODY_SECONDS = 30
_FORM = 'Send {"instances": [...]}.'


def make_app(
    predictor: Predictor[Any, Any], model: Batcher[Any, Prediction], config: ServeConfig
) -> FastAPI:
    spec, form = predictor.model.spec, predictor.instance_format
    about = {"title": f"shardmill: {spec.task}", "version": VERSION, "redoc_url": None}
    app: FastAPI = FastAPIOffline(**about, swagger_ui_parameters={"validatorUrl": None})
    page, places = page_for(spec.task, form), asyncio.Semaphore(config.max_pending_requests)

    @app.post(PREDICT, openapi_extra=operation_for(form, config.max_instances))
    async def predict(request: Request) -> JSONResponse:
        # A request takes its place before its body is read, so the places bound the memory.
        if places.locked():
            why = f"{config.max_pending_requests:,} requests are waiting already. Try again."
            raise HTTPException(503, why, {"Retry-After": "1"})
        async with places:
            asked = predictor.read_instances(_instances_in(await _body_of(request, config), config))
            made = await asyncio.wrap_future(model.submit(asked))
        return JSONResponse({"predictions": require_answered(made)})

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok", "task": spec.task}

    @app.get("/", include_in_schema=False)
    async def try_out() -> HTMLResponse:
        return HTMLResponse(page)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> JSONResponse:
        way = f". Predictions are at POST {PREDICT}." * (error.status_code in (404, 405))
        return JSONResponse({"error": error.detail + way}, error.status_code, error.headers)

    @app.exception_handler(ShardmillError)
    async def explain(request: Request, error: ShardmillError) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 500 if isinstance(error, MachineError) else 400)

    @app.exception_handler(Exception)
    async def confess(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"error": "The server failed. Its log has the cause."}, 500)

    return app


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


def _instances_in(body: bytes, config: ServeConfig) -> Any:
    try:
        asked = json.loads(body)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ShardmillError(f"The body is not JSON: {error.msg}, at {place}. {_FORM}") from None
    except (ValueError, RecursionError) as error:
        why = "is not UTF-8" if isinstance(error, UnicodeError) else "has too deep or long a value"
        raise ShardmillError(f"The body {why}. {_FORM}") from None
    if not isinstance(asked, dict) or "instances" not in asked:
        raise ShardmillError(f'The body has no "instances". {_FORM}')
    if asked.get("signature_name") == "serving_default":
        del asked["signature_name"]
    if unknown := asked.keys() - {"instances"}:
        raise ShardmillError(
            f"The body has {quoted_list(unknown, 3)}, which is not served. {_FORM}"
        )
    if isinstance(asked["instances"], list):
        _require_modest(asked["instances"], config)
    return asked["instances"]


def _require_modest(given: list[Any], config: ServeConfig) -> None:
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
