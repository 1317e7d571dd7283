"""Reads NewSHead's stories and crawled articles, and JSON Lines of articles with headlines."""

import dataclasses
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers.chunks import MAX_ROW_BYTES, Inputs
from shardmill.readers.json_objects import UnreadableInput, field, parse_object
from shardmill.readers.json_values import list_of, text_of
from shardmill.readers.object_files import ObjectFile
from shardmill.tasks.headlines.examples import Story

_HEADLINES = ("headline", "title", "label")
_TEXTS = ("maintext", "text", "article")
_SCHEME = re.compile(r"^https?://", re.IGNORECASE)
_QUERY = re.compile(r"\?[^#]*")


@dataclasses.dataclass(frozen=True)
class StoryFile(ObjectFile[Story]):
    _keys = ("urls", "articles", *_TEXTS)
    _needed = ((*_TEXTS, "urls", "articles"),)
    _holds = "stories"
    _advice = "Give objects with a title and a maintext or articles, or with a label and urls"

    def _read(self, source: Mapping[str, Any], line: int, found: Inputs[Story]) -> None:
        """Adds the story in one object. A value that is not text is treated as missing."""
        listed = field(source, "articles")
        articles = [
            _first_text(one, _TEXTS) if isinstance(one, dict) else text_of(one) or ""
            for one in ([source] if listed is None else list_of(listed))
        ]
        urls = [url for url in list_of(field(source, "urls")) if isinstance(url, str)]
        texts = [text for text in articles if text.strip()]
        headline = _first_text(source, _HEADLINES).strip()
        found.inputs.append(Story(line, headline, texts, () if texts else urls))


def _first_text(source: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    """Returns the first non-empty text under `keys`.

    A list is read as paragraphs. A lone surrogate, which JSON allows, becomes a question mark.
    """
    parts = (map(text_of, list_of(field(source, key))) for key in keys)
    texts = ("\n".join(filter(None, own)) for own in parts)
    return next(filter(None, texts), "").encode(errors="replace").decode()


def url_key(url: str, query: bool = True) -> str:
    """Returns a URL in a form for matching: without its scheme, and percent-decoded."""
    bare = _SCHEME.sub("", url.strip())
    return urllib.parse.unquote(bare if query else _QUERY.sub("", bare, 1))


def read_article(file: InputFile) -> tuple[str, str]:
    """Returns a crawled article's URL and its text, or raises `UnreadableInput`."""
    if file.size > MAX_ROW_BYTES:
        raise UnreadableInput("too_large", f"it is over the limit of {MAX_ROW_BYTES >> 20} MiB")
    with files.open_input(file) as stream:
        data = stream.read()
    try:
        source = parse_object(text_encoding.decode(data, file.name, file.encoding))
    except ShardmillError:
        raise UnreadableInput("invalid_json", "it is not text, or needs --encoding") from None
    url, text = _first_text(source, ("url",)), _first_text(source, _TEXTS)
    if not url:
        raise UnreadableInput("missing_field", "it has no 'url'")
    if not text.strip():
        raise UnreadableInput("no_text", "it has no 'maintext'")
    return url, text
