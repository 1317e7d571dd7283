"""Reads the articles in a MediaWiki XML dump as plain text.

Each page is parsed as an XML document of its own. So a damaged page costs only itself, and no
page can follow a DTD, which is where custom entities would be declared.
"""

import dataclasses
import html
import re
import urllib.parse
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.parsers import expat

from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import windows
from shardmill.readers.corpora.documents import DocumentBuilder, Documents
from shardmill.readers.corpora.texts import repaired_text
from shardmill.readers.corpora.wikitext.plain_text import plain_text
from shardmill.readers.corpora.windows import JOINED_WINDOWS, Passage
from shardmill.readers.corpora.xml_text import decoded_text

EXPECTED_DROPS = ("redirect", "not_article")

_START, _END = b"<page>", b"</page>"
_PLACEHOLDER = "\ufdd0".encode()  # A noncharacter, which Unicode sets aside for such uses.
_FILE_AND_CATEGORY = ("6", "14")
_MAIN_PAGE = re.compile(r"(.*?(?:[?&]title=|/wiki/|\.php/)|.*/)")
_REDIRECT_KEYWORDS = (
    "redirect|redirection|weiterleitung|redirección|redireccion|redirecionamento|rinvia|patrz|"
    "doorverwijzing|przekieruj|omdirigering|ohjaus|uudelleenohjaus|přesměruj|átirányítás|"
    "yönlendirme|yönlendir|alih|đổi|перенаправление|перенапр|перенаправлення|пренасочване|виж|"
    "преусмери|ανακατευθυνση|הפניה|تحويل|تغییرمسیر|重定向|転送|넘겨주기"
)
_REDIRECT = re.compile(rf"\s*+#(?:{_REDIRECT_KEYWORDS})\s*+:?\s*+\[\[", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Site:
    """What a dump's header says about its wiki.

    An article's URL is `base_url` and then its title. `namespaces` has the local names of all
    namespaces, and `hidden_namespaces` those of the File and Category namespaces.
    """

    base_url: str = ""
    namespaces: tuple[str, ...] = ()
    hidden_namespaces: tuple[str, ...] = ()

    def url_of(self, title: str) -> str:
        if not self.base_url:
            return ""
        return self.base_url + urllib.parse.quote(title.replace(" ", "_"), safe=";@$!*(),/:")


def site_of(head: bytes) -> Site:
    """Reads `<siteinfo>` from the start of a dump. Without it, only the English names are known."""
    _, tag, rest = head.partition(b"<siteinfo>")
    content, end_tag, _ = rest.partition(b"</siteinfo>")
    try:
        info = ElementTree.fromstring((tag + content + end_tag).decode(errors="ignore"))
    except ElementTree.ParseError:
        return Site()
    names = {one.get("key"): one.text for one in info.iter("namespace") if one.text}
    base = _MAIN_PAGE.match(info.findtext("base", "").strip())
    hidden = tuple(names[key] for key in _FILE_AND_CATEGORY if key in names)
    return Site(base[0] if base else "", tuple(names.values()), hidden)


def parse_pages(passage: Passage, line: int, site: Site) -> Iterator[Documents]:
    """Yields a passage's articles. Every other page is listed as dropped.

    The passage must not be cut inside a page. An article with no running text is an empty document.
    """
    found = DocumentBuilder()
    data, found.repaired = repaired_text(passage, line)
    for number, part in enumerate(data.split(_START)):
        *closed, rest = part.split(_END)
        if number and not closed:
            found.dropped.append(_malformed(rest, line, "it ends before its </page> tag"))
        for place, source in enumerate(closed):
            if number and not place:
                _add_page(found, source, line, site)
            else:
                found.dropped.append(_malformed(source, line, "it has no <page> tag"))
            line += source.count(b"\n")
        line += rest.count(b"\n")
    return found.documents(line - 1, JOINED_WINDOWS)


def _add_page(found: DocumentBuilder, source: bytes, line: int, site: Site) -> None:
    """Adds or drops a page. `source` is what lies between its two tags."""
    if len(source) > windows.MAX_ROW_BYTES:
        detail = f"the page is over the limit of {windows.MAX_ROW_BYTES >> 20} MiB"
        found.dropped.append(LineIssue("too_large", line, detail))
        return
    try:
        page, wikitext = _parse(source)
    except ElementTree.ParseError as error:
        fault = f"its XML is invalid ({expat.ErrorString(error.code)})"
        found.dropped.append(_malformed(source, line, fault))
        return
    title, id = page.findtext("title", ""), page.findtext("id", "").strip()
    revisions = page.findall("revision")
    if not revisions:
        found.dropped.append(_malformed(source, line, "it has no <revision>"))
        return
    if page.find("redirect") is not None or _starts_as_redirect(wikitext):
        found.dropped.append(LineIssue("redirect", line, f"{title!r} is a redirect", id or None))
    elif why := _why_no_article(page, revisions[-1], title, site):
        found.dropped.append(LineIssue("not_article", line, f"{title!r} {why}", id or None))
    else:
        text = plain_text(wikitext, site.hidden_namespaces)
        found.add(text, line, id=id, url=site.url_of(title))


def _parse(source: bytes) -> tuple[ElementTree.Element, bytes]:
    """Returns a page and its wikitext.

    Nearly all of a page is its last `<text>`. If `decoded_text` can read that, expat gets a
    placeholder instead, which must then turn up as the text of the last revision.
    """
    stop = max(source.rfind(b"</text>"), 0)
    start = source.find(b">", source.rfind(b"<", 0, stop) + 1, stop) + 1
    if start and (wikitext := decoded_text(source[start:stop])):
        parts = _START, source[:start], _PLACEHOLDER, source[stop:], _END
        page = ElementTree.fromstring(b"".join(parts))
        if _last_text(page) == _PLACEHOLDER:
            return page, wikitext
    page = ElementTree.fromstring(_START + source + _END)
    return page, _last_text(page)


def _last_text(page: ElementTree.Element) -> bytes:
    revisions = page.findall("revision")
    return revisions[-1].findtext("text", "").encode() if revisions else b""


def _starts_as_redirect(wikitext: bytes) -> bool:
    return bool(_REDIRECT.match(wikitext[:256].decode(errors="ignore")))


def _why_no_article(
    page: ElementTree.Element, revision: ElementTree.Element, title: str, site: Site
) -> str | None:
    namespace = page.findtext("ns", "").strip()
    if not namespace:  # Old dumps give the namespace only in the title.
        prefix, colon, _ = title.partition(":")
        namespace = prefix if colon and prefix in site.namespaces else "0"
    if namespace != "0":
        return f"is in namespace {namespace}"
    model = revision.findtext("model") or "wikitext"
    return None if model == "wikitext" else f"holds {model}, not wikitext"


def _malformed(source: bytes, line: int, fault: str) -> LineIssue:
    """Describes a page that cannot be parsed, with its title and id if they can still be found."""
    header = source.partition(b"<revision>")[0].decode()
    title, id = (re.search(f"<{name}>([^<]*+)</", header) for name in ("title", "id"))
    name = repr(html.unescape(title[1])) if title else "a page"
    return LineIssue("malformed_page", line, f"{name} is damaged: {fault}", id[1] if id else None)
