"""Writes made-up film reviews, labelled good or bad, as train.csv and dev.csv in a folder."""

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
DEV_ROWS = 64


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
    for name, split in (("train.csv", rows[DEV_ROWS:]), ("dev.csv", rows[:DEV_ROWS])):
        with open(folder / name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("text", "label"), *split])
