"""Declares protobuf messages at run time, since generated code requires one protobuf version."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pool, message_factory


def declare(file: Any, messages: Mapping[str, str], true_by_default: str = "") -> Any:
    """Adds messages to a file's descriptor, and returns the class of the first.

    Fields are given in the order of their numbers, as name:type. A star marks a repeated one.
    """
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        message.extension_range.add(start=10_000, end=1 << 29)  # So that annotations are skipped.
        for number, entry in enumerate(fields.split(), 1):
            field_name, kind = entry.split(":")
            label = "LABEL_REPEATED" if field_name.endswith("*") else "LABEL_OPTIONAL"
            field = message.field.add(name=field_name.rstrip("*"), number=number, label=label)
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_MESSAGE if kind in messages else field.TYPE_ENUM
                field.type_name = f".{file.package}.{kind}"
            if field_name == true_by_default:
                field.default_value = "true"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    first = pool.FindMessageTypeByName(f"{file.package}.{next(iter(messages))}")
    return message_factory.GetMessageClass(first)
