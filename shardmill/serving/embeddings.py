"""The request and the reply of `/v1/embeddings`, as OpenAI's clients know them."""

import base64
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from fastapi import Request

from shardmill.config.serving import ServeConfig
from shardmill.errors import ShardmillError
from shardmill.prediction.predictor import Prediction
from shardmill.serving.requests import json_of, refuse_other_keys, require_modest

PATH = "/v1/embeddings"
_FORM = 'Send {"input": ["a text", ...]}.'
_TEXT = {"type": "string"}
_KEYS = {
    "input": {"oneOf": [_TEXT, {"type": "array", "items": _TEXT}]},
    "encoding_format": {"enum": ["float", "base64"]},
    **dict.fromkeys(("prompt_name", "model", "user"), _TEXT),
}
_BODY = {
    "schema": {"properties": _KEYS, "required": ["input"]},
    "example": {"input": ["It rained."]},
}
OPERATION = {"requestBody": {"required": True, "content": {"application/json": _BODY}}}


@dataclasses.dataclass(frozen=True)
class EmbeddingRequest:
    instances: list[dict[str, Any]]
    model: str
    as_base64: bool

    @classmethod
    async def read(cls, request: Request, config: ServeConfig) -> "EmbeddingRequest":
        body = await json_of(request, config, _FORM)
        asked = {key: value for key, value in body.items() if value is not None}
        refuse_other_keys(asked, _KEYS, _FORM)
        texts = [asked["input"]] if isinstance(asked.get("input"), str) else asked.get("input")
        if not (isinstance(texts, list) and texts and all(isinstance(one, str) for one in texts)):
            raise ShardmillError(f'The "input" must be a text, or a list of texts. {_FORM}')
        if (encoding := asked.get("encoding_format", "float")) not in ("float", "base64"):
            raise ShardmillError('The "encoding_format" must be "float" or "base64".')
        require_modest(texts, config)
        instances = [{"text": text, "prompt_name": asked.get("prompt_name")} for text in texts]
        return cls(instances, ascii(asked.get("model", "default")).strip("'"), encoding == "base64")

    def reply(self, predictions: Sequence[Prediction]) -> dict[str, Any]:
        data = [
            {"object": "embedding", "index": number, "embedding": self._encoded(one["embedding"])}
            for number, one in enumerate(predictions)
        ]
        tokens = sum(one["tokens"] for one in predictions)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": self.model, "usage": usage}

    def _encoded(self, vector: list[float]) -> Any:
        if not self.as_base64:
            return vector
        return base64.b64encode(np.array(vector, "<f4").tobytes()).decode()
