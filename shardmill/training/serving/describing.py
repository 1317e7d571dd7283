"""What the OpenAPI page and the page at `/` say about a model's instances."""

from importlib import resources
from typing import Any

import jinja2

from shardmill.training.model.spec import ModelSpec
from shardmill.training.serving.instances import keys_for

_TABLE = [["city", "people"], ["Rome", "2800000"], ["Oslo", "700000"]]
_CELL = {"type": ["string", "number", "null"]}
_ROW = {"type": "array", "items": _CELL}
_TABLE_SCHEMA = {
    "description": "Rows, the header first; or each column under its name.",
    "oneOf": [
        {"type": "array", "items": _ROW, "minItems": 2},
        {"type": "object", "additionalProperties": _ROW},
    ],
}
_TEXT = {"type": "string"}
_SCHEMAS = {
    "table": _TABLE_SCHEMA,
    "articles": {"oneOf": [_TEXT, {"type": "array", "items": _TEXT}]},
}
_ERRORS = {
    400: "The body is malformed, or an instance does not suit the model.",
    408: "The body came too slowly.",
    413: "The body, its instances, its contexts or its tables are over a limit.",
    500: "The model or the machine failed.",
    503: "Too many requests are waiting. Try again.",
}


def example_for(spec: ModelSpec) -> dict[str, Any]:
    required, _ = keys_for(spec)
    if "context" in required:
        return {"question": "Where did it rain?", "context": "It rained in Oslo all week."}
    if "articles" in required:
        return {"articles": "Heavy rain flooded the streets of Oslo on Monday, the police said."}
    if "table" in required:
        asked = "Which city is larger?" if spec.task == "table_qa" else "Rome is larger than Oslo."
        return {"question": asked, "table": _TABLE}
    if spec.task.endswith("pretraining"):
        return {"text": "The capital of France is [MASK]."}
    pair = {"text_pair": "I liked the film."} if spec.num_texts == 2 else {}
    return {"text": "It was a fine film.", **pair}


def operation_for(spec: ModelSpec, most_instances: int) -> dict[str, Any]:
    """Returns the OpenAPI description of the route that predicts."""
    required, optional = keys_for(spec)
    keys = {key: _SCHEMAS.get(key, _TEXT) for key in required + optional}
    instance = {**_object(keys), "required": list(required), "additionalProperties": False}
    asked = _object({"instances": {"type": "array", "items": instance, "maxItems": most_instances}})
    answered = _object({"predictions": {"type": "array", "items": {"type": "object"}}})
    refused = _json(_object({"error": {"type": "string"}}))
    return {
        "requestBody": {"required": True, **_json(asked, {"instances": [example_for(spec)]})},
        "responses": {
            "200": {"description": "A prediction for each instance.", **_json(answered)},
            **{str(status): {"description": text, **refused} for status, text in _ERRORS.items()},
        },
    }


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _json(schema: dict[str, Any], example: Any = None) -> dict[str, Any]:
    shown = {"example": example} if example else {}
    return {"content": {"application/json": {"schema": schema, **shown}}}


def page_for(spec: ModelSpec) -> str:
    fields = dict.fromkeys(sum(keys_for(spec), ()), "") | example_for(spec)
    if "table" in fields:
        fields["table"] = "\n".join(map(" | ".join, _TABLE))
    if spec.num_texts == 1:
        del fields["text_pair"]
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return str(jinja2.Template(template, autoescape=True).render(task=spec.task, fields=fields))
