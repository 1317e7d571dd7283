"""Small tables and questions about them."""

import csv
import io
import random

CITIES = [
    ["city", "people", "founded"],
    ["Rome", "28", "1871"],
    ["Oslo", "7", "1814"],
    ["Bern", "1", "1848"],
]
COLUMNS = (
    "id",
    "annotator",
    "position",
    "question",
    "table_file",
    "answer_coordinates",
    "answer_text",
)


def delimited(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def asked(question, *cells, table="t.csv", texts=(), id=None, position=0, more=()):
    """A row of SQA's TSV form."""
    coordinates = [str(cell) for cell in cells]
    return [id or question, 0, position, question, table, coordinates, list(texts), *more]


def write_task(folder, tables, more=(), **splits):
    """Writes tables by their file names, and `train.tsv` and so on."""
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        (folder / name).write_text(rows if isinstance(rows, str) else delimited(rows))
    for split, rows in splits.items():
        (folder / f"{split}.tsv").write_text(delimited([(*COLUMNS, *more), *rows], "\t"))
    return folder


def learnable(folder, task):
    """Writes a few questions of a task as train and dev, each with its own table."""
    rng, tables, rows = random.Random(0), {}, []
    for number in range(12):
        names, amounts = rng.sample("abcdefgh", 3), rng.sample(range(4, 10), 3)
        table, row = f"{number}.csv", number % 3
        tables[table] = [["n", "v"], *zip(names, amounts, strict=True)]
        known = {"table": table, "id": f"q{number}"}
        if task == "tabfact":
            rows.append(asked("rain" if number % 2 else "the", more=("", "", number % 2), **known))
        elif task == "sqa":
            rows.append(asked(f"w {names[row]}", (row, 0), **known))
            rows.append(asked("v", (row, 1), position=1, **known))
        elif number % 2:
            rows.append(asked(f"w {names[row]}", (row, 0), texts=[names[row]], **known))
        elif task == "wikisql_supervised":
            rows.append(asked("the", (0, 1), (1, 1), (2, 1), more=("SUM", sum(amounts)), **known))
        elif task == "wikisql":  # Its cutoff lets no count be learnt from a random start.
            rows.append(asked(f"v {names[row]}", texts=[amounts[row]], **known))
        else:
            rows.append(asked("the", texts=["3"], **known))  # How many rows?
    more = ("aggregation", "float_answer", "class_index")
    return write_task(folder, tables, more, train=rows, dev=rows)
