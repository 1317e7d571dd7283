"""Lets TAPAS's converters import today, and can mend the faults that shardmill does not copy."""

import ast
import csv
import datetime
import importlib
import importlib.util
import re
import sys
import types
from pathlib import Path
from unittest import mock

import pandas as pd
import tensorflow as tf
from absl import flags
from google.protobuf import descriptor_pool
from google.protobuf.internal import builder


def _rebuild(name):
    """Its generated modules are too old for this protobuf, but they hold their descriptors."""
    (folder,) = importlib.util.find_spec("tapas.protos").submodule_search_locations
    tree = ast.parse(Path(folder, f"{name}.py").read_text())
    (found,) = (n.value.value for n in ast.walk(tree) if getattr(n, "arg", "") == "serialized_pb")
    module = sys.modules[f"tapas.protos.{name}"] = types.ModuleType(f"tapas.protos.{name}")
    module.DESCRIPTOR = descriptor_pool.Default().AddSerializedFile(found)
    builder.BuildMessageAndEnumDescriptors(module.DESCRIPTOR, vars(module))
    builder.BuildTopDescriptorsAndMessages(module.DESCRIPTOR, module.__name__, vars(module))


def tapas(name):
    if "tapas.protos.interaction_pb2" not in sys.modules:
        _rebuild("interaction_pb2")
        _rebuild("table_selection_pb2")
        tokenization = importlib.import_module("official.nlp.tools.tokenization")
        sys.modules["official.nlp.bert"] = mock.Mock(tokenization=tokenization)
        sys.modules["tapas.utils.pruning_utils"] = mock.Mock()
        pd.DataFrame.applymap = pd.DataFrame.map
        tf.compat.v1.logging.set_verbosity("ERROR")
        flags.FLAGS.mark_as_parsed()
    return importlib.import_module(f"tapas.{name}")


def mend_faults():
    """Years up to 2099, and from 1000 in a full date; fifth, sept and February 29; WTQ's cells."""
    numbers = tapas("utils.number_utils")
    numbers._ORDINAL_WORDS[5], numbers._MIN_YEAR, numbers._MAX_YEAR = "fifth", 1000, 2099
    parse = numbers._parse_date

    def parse_date(text):
        text = re.sub(r"\bsept\b", "sep", text)
        if re.fullmatch(
            r"((mon|tues|wednes|thurs|fri|satur|sun)day, )?(feb(ruary)? 29|29 feb(ruary)?)", text
        ):
            return numbers._get_numeric_value_from_date(
                datetime.date(2000, 2, 29), numbers._MONTH_DAY
            )
        return (
            None
            if re.fullmatch(r"\d{4}(s|-\d\d?)?", text) and int(text[:4]) < 1700
            else parse(text)
        )

    def read_as_written(folder, name):
        """pandas would make `nan` of an empty cell, and rename a repeated or empty header."""
        options = {"header": None, "escapechar": "\\", "dtype": str, "keep_default_na": False}
        table = pd.read_csv(Path(folder, name), **options)
        return table[1:].set_axis(table.iloc[0].tolist(), axis=1)

    def unquoted(lines, delimiter):
        return csv.DictReader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)

    numbers._parse_date = parse_date
    tapas("utils.wtq_utils").csv = types.SimpleNamespace(
        DictReader=unquoted, QUOTE_ALL=csv.QUOTE_ALL
    )
    tapas("utils.wtq_utils")._read_wtq_table = read_as_written
