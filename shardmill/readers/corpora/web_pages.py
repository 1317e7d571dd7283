"""Extracts the main text of a web page, with FastWARC for HTTP and Resiliparse for HTML."""

import collections
import io
import re

from fastwarc.warc import ArchiveIterator
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding
from resiliparse.parse.html import HTMLTree

from shardmill.errors import BadInput

MAX_PAGE_BYTES, MAX_DEPTH = 8 << 20, 1000

_HTML = ("text/html", "application/xhtml+xml")
_NESTING_TAG = re.compile(
    rb"<(/?)(article|aside|blockquote|center|details|dir|div|dl|fieldset|figure|footer|h[1-6]|header"
    rb"|main|menu|nav|ol|pre|section|ul)\b",
    re.IGNORECASE,
)
_FORMATTING_TAG = re.compile(
    rb"<(/?)(b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)\b[^<>]*+", re.IGNORECASE
)
_MAX_COPIES = 500_000


def text_of_response(record: bytes) -> bytes:
    """Takes a whole `response` record. Raises `BadInput` unless it holds an HTML page."""
    try:
        response = next(ArchiveIterator(io.BytesIO(record + b"\r\n\r\n"), auto_decode="all"))
        status, content_type = response.http_headers.status_code, response.http_content_type
        if status is None:
            raise BadInput("malformed_record", "it holds no HTTP response")
        if not 200 <= status < 300:
            raise BadInput("http_error", f"the server answered with status {status}")
        if (content_type or "").lower() not in _HTML:
            raise BadInput("not_html", f"its content type is {(content_type or 'missing')[:80]}")
        page = response.reader.read(MAX_PAGE_BYTES + 1)
    except (OSError, ValueError, RuntimeError, StopIteration) as error:
        raise BadInput("malformed_record", f"its HTTP response is damaged: {error}") from None
    return main_text(page, response.http_charset)


def main_text(page: bytes, charset: str | None) -> bytes:
    """Returns a page's text without its menus, footers and other boilerplate."""
    if len(page) > MAX_PAGE_BYTES:
        raise BadInput("too_large", f"the page is over the limit of {MAX_PAGE_BYTES >> 20} MiB")
    if _is_too_deep(page):
        raise BadInput("too_deep", f"its elements are nested over {MAX_DEPTH:,} deep")
    if _reopens_too_much(page):
        raise BadInput("too_deep", "it leaves too many formatting tags open, such as <font>")
    charset = charset or detect_encoding(page, from_html_meta=True) or "utf-8"
    tree = HTMLTree.parse(bytes_to_str(page, charset))
    text = extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)
    return text.encode(errors="ignore")


def _is_too_deep(page: bytes) -> bool:
    """Parsing takes quadratic time in the depth of these elements."""
    if page.count(b"<") <= MAX_DEPTH or len(tags := _NESTING_TAG.findall(page)) <= MAX_DEPTH:
        return False
    still_open, depth = collections.Counter[bytes](), 0
    for closes, name in tags:
        change = -min(1, still_open[name.lower()]) if closes else 1
        still_open[name.lower()] += change
        if (depth := depth + change) > MAX_DEPTH:
            return True
    return False


def _reopens_too_much(page: bytes) -> bool:
    """A parser opens each unclosed formatting element again after any tag that ends it.

    Of elements with the same attributes, it opens only three.
    """
    tags = list(_FORMATTING_TAG.finditer(page))
    most_open = 3 * len({tag[0] for tag in tags if not tag[1]})
    allowed = _MAX_COPIES + 4 * (count := page.count(b"<"))
    if most_open * count <= allowed:
        return False
    still_open, ends = collections.Counter[bytes](), [*(tag.start() for tag in tags[1:]), None]
    for tag, end in zip(tags, ends, strict=True):
        name = tag[2].lower()
        still_open[name] += -min(1, still_open[name]) if tag[1] else 1
        allowed -= min(still_open.total(), most_open) * page.count(b"<", tag.start(), end)
    return allowed < 0
