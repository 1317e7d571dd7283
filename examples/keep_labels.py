"""`python keep_labels.py train.tsv 2000`: keeps the labels of so many random rows.

It writes those rows to labelled.tsv, and the first column of the others to unlabelled.tsv.
"""

import random
import sys
from pathlib import Path

header, *rows = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
count = int(sys.argv[2])
random.Random(0).shuffle(rows)
labelled = [header, *rows[:count]]
unlabelled = [row.partition("\t")[0] for row in (header, *rows[count:])]
for name, lines in (("labelled.tsv", labelled), ("unlabelled.tsv", unlabelled)):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
