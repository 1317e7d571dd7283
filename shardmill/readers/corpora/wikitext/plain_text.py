"""Runs the passes that turn wikitext into running text. Each takes linear time."""

import functools
import html
import html.entities
import re

from shardmill.readers.corpora.wikitext.brackets import without_brackets
from shardmill.readers.corpora.wikitext.formulas import with_simple_formulas
from shardmill.readers.corpora.wikitext.markers import BOUNDARY, ESCAPE, GAP
from shardmill.readers.corpora.wikitext.names import name_table
from shardmill.readers.corpora.wikitext.paragraphs import paragraphs_in
from shardmill.readers.corpora.wikitext.templates import with_inline_templates

_ENTITY = re.compile(rb"&(?:\w{2,32}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});")
# Each wiki has its own names for __NOTOC__ and the like, but none of them is in lower case.
_MAGIC_WORD = re.compile(rb"__[A-Z\x80-\xff]{3,64}+(?:_[A-Z\x80-\xff]{1,64}+){0,4}__")
# Chinese wikis give a term's spelling for each region as -{zh-cn:...; zh-tw:...}-.
_VARIANTS = re.compile(rb"-\{(?:([\w; -]{0,20})\|)?([^{}\n]*+)\}-")
_FIRST_VARIANT = re.compile(rb" *+(?:zh|sr)[a-z-]*+ *+:([^;]*+)")
# The last pass tidies only ASCII punctuation.
_WIDE_PARENTHESIS = re.compile(f"（((?:[{GAP:c}{BOUNDARY:c} ]|，|；|、)*+)(）)?".encode())


def plain_text(wikitext: bytes, hidden_namespaces: tuple[str, ...] = ()) -> bytes:
    """Returns the running text of valid UTF-8 wikitext, with one paragraph on each line.

    Links into `hidden_namespaces` are removed, like those to files and categories.
    """
    text = without_brackets(with_simple_formulas(wikitext), name_table(hidden_namespaces))
    text = with_inline_templates(text)
    if b"_" in text:
        text = _MAGIC_WORD.sub(b"", text)
    if b"&" in text:
        text = _ENTITY.sub(lambda found: _decoded(found[0]), text)
    if b"{" in text:
        text = _VARIANTS.sub(_first_variant, text)
    if b"\xef" in text:
        text = _WIDE_PARENTHESIS.sub(_tidied, text)
    return paragraphs_in(text)


def _first_variant(found: re.Match[bytes]) -> bytes:
    flags, content = found.groups(b"")
    if flags.strip() in (b"H", b"T", b"-"):  # These set a rule or the title, and show nothing.
        return b""
    variant = _FIRST_VARIANT.match(content)
    return variant[1] if variant else content


def _tidied(found: re.Match[bytes]) -> bytes:
    """Removes the punctuation that a gap leaves after a full-width opening parenthesis."""
    if GAP not in found[1]:
        return found[0]
    return b"" if found[2] else "（".encode()


@functools.lru_cache(maxsize=4096)
def _decoded(entity: bytes) -> bytes:
    """Returns an entity's character, which is never markup. Any space becomes a plain one."""
    name = entity.decode()
    text = html.unescape(name) if name[1] == "#" else html.entities.html5.get(name[1:], name)
    return (
        b" " if text.isspace() else text.replace("\N{SOFT HYPHEN}", "").encode().translate(ESCAPE)
    )
