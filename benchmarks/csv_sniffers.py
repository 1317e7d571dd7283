"""`python -m benchmarks.csv_sniffers --data=DIR`: which sniffer finds separators and headers.

The files are the forms that the tests read, and the samples' GLUE files and tables. Libraries
that are not installed are left out: `pip install clevercsv duckdb`.
"""

import argparse
import csv
import importlib.util
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from shardmill import files
from shardmill.readers.tabular.columns import ColumnRequest
from shardmill.readers.tabular.dialects import open_delimited
from shardmill.readers.tabular.separators import SEPARATORS
from shardmill.readers.text_files import TextFile
from shardmill.tasks.classification import glue
from shardmill.tasks.tables.readers.table_files import read_table
from tests.readers.test_rows import ALPHABET, FORMS, HEADER, delimited

Answer = tuple[str, bool]
"""The separator, and whether there is a header."""

_MARKS, _SAMPLE_LINES = "".join(SEPARATORS), 100
_SEPARATOR_OF_FORM = {"tsv": "\t", "semicolons": ";", "separator hint": ";"}


def sample_of(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as stream:
        return "".join(line for _, line in zip(range(_SAMPLE_LINES), stream, strict=False))


def standard(path: Path) -> Answer:
    text = sample_of(path)
    return csv.Sniffer().sniff(text, _MARKS).delimiter, csv.Sniffer().has_header(text)


def clevercsv(path: Path) -> Answer:
    from clevercsv import Detector

    text = sample_of(path)
    return Detector().detect(text, list(_MARKS)).delimiter, Detector().has_header(text)


def duckdb(path: Path) -> Answer:
    import duckdb

    query = "SELECT Delimiter, HasHeader FROM sniff_csv(?, ignore_errors = true)"
    return duckdb.execute(query, [str(path)]).fetchone()


def ours(path: Path, wanted: ColumnRequest | None) -> Answer:
    """Unlike the libraries, it is told which columns are wanted. A table always has a header."""
    if wanted is None:
        header = list(read_table(str(path), path.name, "").header)
        return "," if header == next(csv.reader(sample_of(path).splitlines(True))) else "", True
    found = open_delimited(TextFile.open(*files.describe([str(path)])), wanted)
    return found.separator, bool(found.header)


def cases(data: Path, scratch: Path) -> Iterator[tuple[str, Path, ColumnRequest | None, Answer]]:
    for name, content in FORMS.items():
        if isinstance(content, str) and "json" not in name and "objects" not in name:
            (path := scratch / name).write_bytes(content.encode())
            yield "forms", path, ColumnRequest({}), (_SEPARATOR_OF_FORM.get(name, ","), True)
    (path := scratch / "zero").write_text(FORMS["csv"].replace("plain", "plain\0"), "utf-8")
    yield "forms", path, ColumnRequest({}), (",", True)
    rng = random.Random(0)
    for number, separator in enumerate(20 * ",;\t"):
        texts = ["".join(rng.choices(ALPHABET, k=rng.randint(0, 8))) for _ in range(40)]
        rows = [HEADER, *((n, text, rng.choice("xy")) for n, text in enumerate(texts))]
        (path := scratch / str(number)).write_bytes(delimited(rows, delimiter=separator).encode())
        yield "files of awkward cells", path, ColumnRequest({}), (separator, True)
    for number, separator in enumerate(SEPARATORS):
        rows = [("Reviews, March",), (), ("text", "label"), ("Slow, but good", "yes"), ("No", "no")]
        (path := scratch / f"titled {number}").write_text(delimited(rows, delimiter=separator))
        yield "small files with a title", path, ColumnRequest({}), (separator, True)
        rows = [("text", "label"), ("Slow, but good", "yes"), ("No, thanks", "no", "extra")]
        (path := scratch / f"ragged {number}").write_text(delimited(rows, delimiter=separator))
        yield "small files with a bad row", path, ColumnRequest({}), (separator, True)
    for name in ("CoLA", "MNLI", "MRPC", "QNLI", "QQP", "RTE", "SST-2", "STS-B", "WNLI"):
        wanted = glue.task_named(name).wanted("train")
        yield "GLUE", data / "glue" / name / "train.tsv", wanted, ("\t", name != "CoLA")
    for path in sorted(data.glob("tables/sqa/table_csv/*.csv")):
        yield "tables", path, None, (",", True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    libraries = [one for one in (clevercsv, duckdb) if importlib.util.find_spec(one.__name__)]
    with tempfile.TemporaryDirectory() as scratch:
        listed = list(cases(parser.parse_args().data, Path(scratch)))
        for sniffer in (ours, standard, *libraries):
            wrong: dict[str, list[tuple[bool, bool]]] = {}
            for group, path, wanted, (separator, header) in listed:
                try:
                    found = ours(path, wanted) if sniffer is ours else sniffer(path)
                except Exception:  # Each library refuses a file in its own way.
                    found = (None, None)
                wrong.setdefault(group, []).append((found[0] != separator, found[1] != header))
            for group, own in wrong.items():
                separators, headers = map(sum, zip(*own, strict=True))
                print(
                    f"{sniffer.__name__}, {len(own)} {group}: {separators} wrong separators, "
                    f"{headers} wrong headers"
                )


if __name__ == "__main__":
    main()
