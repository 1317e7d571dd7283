"""Recognizes the formats of a corpus that show in the first characters of a file."""

import re

from shardmill.readers.corpora import corpus_files
from shardmill.readers.preamble import without_preamble

_OBJECT = r'\{\s*"[^"\n]*"\s*:'
_PATTERNS = {
    corpus_files.MEDIAWIKI: r"\s*+(<\?xml[^>]*>\s*+)?<mediawiki\b",
    corpus_files.JSON: rf"\s*+(\[\s*+|(?=\{{ *\n)){_OBJECT}",
    # The first object may follow a title line, or the end of a truncated row.
    corpus_files.JSONL: rf"\s*+(?:[^\n]*+\n\s*+)?{_OBJECT}",
    corpus_files.WIKI: r'\s*+<doc id="',
    corpus_files.WIKITEXT: r"\s*+= [^=\n][^\n]* = ?\n+ ?\n",
}
_TABLE = re.compile(r"\.[ct]sv(\.\w+)?$", re.IGNORECASE)


def format_by_markup(text: str, name: str) -> str:
    """Returns the format of the file that starts with `text`. Only a table goes by its name."""
    text = text.replace("\r", "\n")
    bare = without_preamble(text.encode(errors="ignore")).decode()
    starts = dict.fromkeys((corpus_files.JSON, corpus_files.JSONL), bare)
    found = (name for name, one in _PATTERNS.items() if re.match(one, starts.get(name, text)))
    return next(found, corpus_files.CSV if _TABLE.search(name) else corpus_files.SENTENCES)
