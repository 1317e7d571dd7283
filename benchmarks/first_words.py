"""`python -m benchmarks.first_words FILE`: scores each article's first words as its headline."""

import argparse
import json
from pathlib import Path

from shardmill.tasks.headlines.metrics import headline_scores


def first_words_scores(path: Path, words: int = 10) -> dict[str, float]:
    with path.open(encoding="utf-8") as lines:
        stories = list(map(json.loads, lines))
    guesses = [" ".join(story["maintext"].split()[:words]) for story in stories]
    return headline_scores(guesses, [story["title"] for story in stories])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="JSON Lines with title and maintext.")
    parser.add_argument("--words", type=int, default=10)
    arguments = parser.parse_args()
    print(json.dumps(first_words_scores(arguments.file, arguments.words)))


if __name__ == "__main__":
    main()
