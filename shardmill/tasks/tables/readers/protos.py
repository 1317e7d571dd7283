"""TAPAS's `Interaction` message."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2

from shardmill.protos import declare
from shardmill.tasks.tables.features.inputs import AGGREGATIONS

_PACKAGE = "language.tapas"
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
    return declare(file, _MESSAGES, true_by_default="is_valid")
