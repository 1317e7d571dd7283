"""Keeps the labels of some random rows of a TSV file, and makes the others unlabelled text.

It writes those rows to labelled.tsv, and the first column of the others to unlabelled.tsv.
"""

import argparse
import random
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
parser.add_argument("count", type=int, help="the rows that keep their labels")
flags = parser.parse_args()

header, *rows = flags.file.read_text(encoding="utf-8").splitlines()
random.Random(0).shuffle(rows)
labelled = [header, *rows[: flags.count]]
unlabelled = [row.partition("\t")[0] for row in (header, *rows[flags.count :])]
for name, lines in (("labelled.tsv", labelled), ("unlabelled.tsv", unlabelled)):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
