"""Writes Python's own manual as a corpus: a document for each topic, a sentence on each line."""

import re
import sys
from pathlib import Path
from pydoc_data.topics import topics


def sentences(topic: str) -> list[str]:
    paragraphs = (" ".join(paragraph.split()) for paragraph in topic.split("\n\n"))
    prose = (text for text in paragraphs if re.fullmatch(r"[A-Z][^|*=]{40,}[.:]", text))
    return [sentence for text in prose for sentence in re.split(r"(?<=[a-z]\.) (?=[A-Z])", text)]


if __name__ == "__main__":
    documents = filter(None, ("\n".join(sentences(topic)) for topic in topics.values()))
    Path(sys.argv[1]).write_text("\n\n".join(documents) + "\n", encoding="utf-8")
