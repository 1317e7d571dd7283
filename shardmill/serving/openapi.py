"""What the OpenAPI page and the page at `/` say about a model's instances."""

from importlib import resources
from typing import Any

import jinja2

from shardmill.prediction.instances import InstanceFormat

_TEXT = {"type": "string"}
_TOP_K = {"type": "integer", "minimum": 1, "description": "The number of probabilities to give."}
_ERRORS = {
    400: "The body is malformed, or an instance does not suit the model.",
    408: "The body came too slowly.",
    413: "The body, its instances, its contexts or its tables are over a limit.",
    500: "The model or the machine failed.",
    503: "Too many requests are waiting. Try again.",
}


def operation_for(form: InstanceFormat, most_instances: int) -> dict[str, Any]:
    """Returns the OpenAPI description of the route that predicts."""
    keys = {key: form.json_schemas.get(key, _TEXT) for key in form.keys}
    keys |= {"id": {"description": "It is repeated in the prediction."}, "top_k": _TOP_K}
    example = {key: value for key, value in form.example.items() if value}
    instance = {**_object(keys), "required": list(form.required), "additionalProperties": False}
    asked = _object({"instances": {"type": "array", "items": instance, "maxItems": most_instances}})
    answered = _object({"predictions": {"type": "array", "items": {"type": "object"}}})
    refused = _json(_object({"error": {"type": "string"}}))
    return {
        "requestBody": {"required": True, **_json(asked, {"instances": [example]})},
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


def page_for(task: str, form: InstanceFormat) -> str:
    """A list is shown with an item on each line, and with bars between a row's cells."""

    def shown(value: Any, between: str) -> str:
        return value if isinstance(value, str) else between.join(shown(v, " | ") for v in value)

    fields = {key: shown(value, "\n") for key, value in form.example.items()}
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return str(jinja2.Template(template, autoescape=True).render(task=task, fields=fields))
