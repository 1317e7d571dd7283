"""The routes. Requests, answers and errors have TensorFlow Serving's form."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from shardmill.config.serving import ServeConfig
from shardmill.errors import MachineError, ShardmillError
from shardmill.prediction.instances import finished
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.serving import embeddings
from shardmill.serving.batching import Batcher
from shardmill.serving.model import require_answered
from shardmill.serving.openapi import operation_for, page_for
from shardmill.serving.requests import PredictRequest
from shardmill.version import VERSION

PREDICT = "/v1/models/default:predict"
_JSON = "application/json"
_VALUES_AT_ONCE = 200_000  # A reply with more probabilities than this is streamed.


def make_app(
    predictor: Predictor[Any, Any], model: Batcher[Any, Prediction], config: ServeConfig
) -> FastAPI:
    spec, form = predictor.model.spec, predictor.instance_format
    about = {"title": f"shardmill: {spec.task}", "version": VERSION, "redoc_url": None}
    app: FastAPI = FastAPIOffline(**about, swagger_ui_parameters={"validatorUrl": None})
    page, places = page_for(spec.task, form), asyncio.Semaphore(config.max_pending_requests)

    at_once = max(1, _VALUES_AT_ONCE // len(spec.labels or [""]))

    async def take_place() -> AsyncIterator[None]:
        """A request has its place before its body is read, so the places bound the memory."""
        if places.locked():
            why = f"{config.max_pending_requests:,} requests are waiting already. Try again."
            raise HTTPException(503, why, {"Retry-After": "1"})
        async with places:
            yield

    waiting = [Depends(take_place)]

    @app.post(
        PREDICT, openapi_extra=operation_for(form, config.max_instances), dependencies=waiting
    )
    async def predict(request: Request) -> Response:
        asked = await PredictRequest.read(request, config)
        instances = predictor.read_instances(asked.instances)
        slices = _in_slices(asked, instances, at_once, model)
        if len(instances) > at_once and not asked.is_columnar:
            # Once the reply has begun, it is too late to refuse an id.
            _encoded([one.get("id") for one in asked.instances if isinstance(one, dict)])
            return StreamingResponse(_streamed(slices), media_type=_JSON)
        if (
            len(instances) > at_once
            and (asked.top_k or math.inf) * len(instances) > _VALUES_AT_ONCE
        ):
            raise HTTPException(
                413, 'The outputs would be too large. Send "instances", or a top_k.'
            )
        made = [prediction async for predictions in slices for prediction in predictions]
        reply = {"outputs": _columns_of(made)} if asked.is_columnar else {"predictions": made}
        return Response(_encoded(reply), media_type=_JSON)

    if predictor.embeds:

        @app.post(embeddings.PATH, openapi_extra=embeddings.OPERATION, dependencies=waiting)
        async def embed(request: Request) -> JSONResponse:
            asked = await embeddings.EmbeddingRequest.read(request, config)
            made = await asyncio.wrap_future(
                model.submit(predictor.read_instances(asked.instances))
            )
            return JSONResponse(asked.reply(require_answered(made)))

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


async def _in_slices(
    asked: PredictRequest, instances: Sequence[Any], size: int, model: Batcher[Any, Prediction]
) -> AsyncIterator[list[Prediction]]:
    for start in range(0, len(instances), size):
        made = await asyncio.wrap_future(model.submit(instances[start : start + size]))
        given = asked.instances[start : start + size]
        yield [
            finished(*pair, asked.top_k) for pair in zip(given, require_answered(made), strict=True)
        ]


async def _streamed(slices: AsyncIterator[list[Prediction]]) -> AsyncIterator[bytes]:
    opening = b'{"predictions":['
    async for predictions in slices:
        for prediction in predictions:
            yield opening + _encoded(prediction)
            opening = b","
            await asyncio.sleep(0)
    yield b"]}"


def _encoded(value: Any) -> bytes:
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()
    except ValueError:
        raise ShardmillError("An instance's id is not a finite number. Send it as text.") from None


def _columns_of(predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for one in predictions for name in one)
    return {name: [one.get(name) for one in predictions] for name in names}
