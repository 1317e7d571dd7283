"""TAPAS's `Interaction` message, declared here, since generated code ties us to one protobuf."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from shardmill.features.tables.inputs import AGGREGATIONS

_PACKAGE = "language.tapas"
# Fields in the order of their numbers, as name:type. A star marks a repeated one.
_MESSAGES = {
    "Interaction": "id:string table:Table questions*:Question",
    "Table": "columns*:Cell rows*:Cells table_id:string document_title:string caption:string "
    "document_url:string alternative_document_urls*:string alternative_table_ids*:string "
    "context_heading:string",
    "Cells": "cells*:Cell",
    "Cell": "text:string numeric_value:NumericValue",
    "Question": "id:string text:string original_text:string annotations:NumericValueSpans "
    "answer:Answer alternative_answers*:Answer",
    "Answer": "answer_coordinates*:AnswerCoordinate aggregation_function:AggregationFunction "
    "answer_texts*:string float_value:float is_valid:bool class_index:int32",
    "AnswerCoordinate": "row_index:int32 column_index:int32",
    "NumericValue": "float_value:float date:Date",
    "Date": "year:int32 month:int32 day:int32",
    "NumericValueSpans": "spans*:NumericValueSpan",
    "NumericValueSpan": "begin_index:int32 end_index:int32 values*:NumericValue",
}


@functools.cache
def interaction_type() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="interaction.proto", package=_PACKAGE)
    functions = file.enum_type.add(name="AggregationFunction")
    for number, name in enumerate(AGGREGATIONS):
        functions.value.add(name=name, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        message.extension_range.add(start=10_000, end=1 << 29)  # So that annotations are skipped.
        for number, entry in enumerate(fields.split(), 1):
            _add_field(message, number, *entry.split(":"))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.Interaction"))


def _add_field(message: Any, number: int, name: str, kind: str) -> None:
    label = "LABEL_REPEATED" if name.endswith("*") else "LABEL_OPTIONAL"
    field = message.field.add(name=name.rstrip("*"), number=number, label=label)
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_MESSAGE if kind in _MESSAGES else field.TYPE_ENUM
        field.type_name = f".{_PACKAGE}.{kind}"
    if name == "is_valid":
        field.default_value = "true"
