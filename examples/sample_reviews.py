"""Writes made-up film reviews, labelled good or bad, as labelled.csv and new.csv in a folder."""

import csv
import itertools
import random
import sys
from pathlib import Path

SUBJECTS = ["film", "story", "acting", "music", "ending", "script", "cast", "dialogue"]
OPINIONS = {
    "good": ["great", "wonderful", "moving", "clever", "delightful", "superb", "fine"],
    "bad": ["awful", "dull", "boring", "clumsy", "terrible", "weak", "tedious"],
}
SENTENCES = [
    "The {} was {}.",
    "I found the {} {}.",
    "Honestly, the {} is {}.",
    "We all thought that the {} was {}.",
]
NEW_ROWS = 8


def reviews() -> list[tuple[str, str]]:
    rows = [
        (sentence.format(subject, opinion), label)
        for label, opinions in OPINIONS.items()
        for sentence, subject, opinion in itertools.product(SENTENCES, SUBJECTS, opinions)
    ]
    random.Random(0).shuffle(rows)
    return rows


if __name__ == "__main__":
    folder, rows = Path(sys.argv[1]), reviews()
    folder.mkdir(parents=True, exist_ok=True)
    labelled = [("text", "label"), *rows[NEW_ROWS:]]
    new = [("id", "text"), *((f"r{n}", text) for n, (text, _) in enumerate(rows[:NEW_ROWS]))]
    for name, table in (("labelled.csv", labelled), ("new.csv", new)):
        with open(folder / name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table)
