"""MediaWiki dumps and their wikitext."""

import bz2
import collections
import random
import re
import time
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import mwparserfromhell
import pytest

from shardmill.readers.corpora.mediawiki import EXPECTED_DROPS, Site, parse_pages, site_of
from shardmill.readers.corpora.wikitext.plain_text import plain_text
from shardmill.readers.corpora.windows import Passage
from shardmill.readers.corpora.xml_text import decoded_text

HEADER = """<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">
<siteinfo><base>https://wiki.example/wiki/Начало</base><namespaces>
<namespace key="0" /><namespace key="1">Беседа</namespace>
<namespace key="6">Файл</namespace><namespace key="14">Категория</namespace>
</namespaces></siteinfo>
"""
MARKS = """
{{ }} {{{ { } [[ ]] [ ] | {| |} |- ! = == * : ; # ' '' ''' ''''' ( ) , . ---- __ < > <!-- --> <ref>
</ref> <ref/> <nowiki> </nowiki> <math> </math> <br> <li> <table> </table> <sup> <p> {{lang|
{{convert| {{frac {{nihongo| {{asof| {{val| {{quote| 1= 1 to [[File: [[fr: [[a:b.png [http://a [//
&amp; &#0; &#1; &#xD800; &#9999999; & -{ }- a word é 語 😀 （ ） __TOC__ \\ \\pi
"""
MARKUP = [*MARKS.split(), "\n\n", "\n==", *"\n\n  \t\r\0\3\5\x0e"]


def text_of(wikitext):
    return plain_text(wikitext.encode()).decode()


def page(*texts, id=7, title="Rain", ns="<ns>0</ns>", extra=""):
    revisions = (f"<revision><id>99</id><text>{escape(text)}</text></revision>" for text in texts)
    return f"<page>\n<title>{title}</title>{ns}<id>{id}</id>{extra}{''.join(revisions)}\n</page>\n"


def parsed(dump, line=0):
    data = dump.encode() if isinstance(dump, str) else dump
    (batch,) = parse_pages(Passage(data), line, site_of(data))
    assert batch.next_line == line + data.count(b"\n")
    return batch


def drops(batch):
    return [(issue.reason, issue.id) for issue in batch.dropped]


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        ("[[rain]]s on [[Spain|the ''plain'']]", "rains on the plain"),
        ("a [[File:b.jpg|thumb|c [[d|e]] [http://f g]]] h", "a h"),
        ("a [[ image : b|c [0, 1) d]] e [[Bild:f.PNG|mini|g]]", "a e"),
        ("a[[Category:B|c]][[fr:D]][[zh-min-nan:E]][[simple:F]]", "a"),
        ("[[:Category:B]], [[doi:1|c]], [[Up: D]]", "Category:B, c, Up: D"),
        ("[[!!!]] play", "!!! play"),
        ("[https://a.example b c] [//d.example], [sic] e[f[0]]", "b c, [sic] e[f[0]]"),
        ("a {{b|{{c|[[d]]}}|\n\ne={{{f|}}}}} g {{{1}}}", "a g"),
        ('a<ref name="b">c}}</ref><REF name=d /> e<ref>f</ref g>h</ref >', "a e"),
        ("a<!-- {{ -->b <math>{{x}</math><gallery>\nc\n</gallery> d", "ab d"),
        ("a\n:{| b\n|c\n{|\n|d\n|}\ne\n|}\nf<table><tr><td>g</table>h", "a\nf\nh"),
        ("<b class=x>a</b><br />b<p>c</p>1 < 2 <why> 3", "a b\nc\n1 < 2 <why> 3"),
        (r"<math>|a_i| \le 2\pi\,</math> or <math>\sqrt x</math>.", "|a_i| ≤ 2π or."),
        ("<math display=inline>*f''</math> {{nowrap|<math>a=b</math>}}", "*f'' a=b"),
        ("10<sup>7</sup> H<sub>2</sub>O 4<sup>th</sup>", "10^7 H2O 4th"),
        ("'''''a''''' ''b'' isn't ''''c'''", "a b isn't 'c"),
        ("''Time'''s view\n\nl'''eau''", "Time's view\nl'eau"),
        ("a&nbsp;&eacute;&#233;&#xE9; &amp;lt; &bogus; b&copy=1", "a ééé &lt; &bogus; b&copy=1"),
        ("&#42; &#39;&#39;a &lt;ref&gt;", "* ''a <ref>"),
        ("<nowiki>* [[a]] {{b}} ''c'' __TOC__</nowiki>", "* [[a]] {{b}} ''c'' __TOC__"),
        ("__NOTOC__a __БЕЗ_ОГЛАВЛЕНИЯ__ __init__", "a __init__"),
        ("a\nb\n\n\nc\n----\nd", "a b\nc\nd"),
        ("A ({{x}}; {{y}}) b ({{x}}; c, {{y}}) d {{x}}, e {{x}}.", "A b (c) d, e."),
        ("f() et toi ; oui", "f() et toi ; oui"),
        ("雨（{{x}}）と雪（{{x}}，ゆき）", "雨と雪（ゆき）"),
        ("-{zh-cn:软件; zh-tw:軟體}-和-{雨}--{H|zh-cn:a}-", "软件和雨"),
        ("a\n* b\n#: c\n* {{d}}.\n<ul><li>e</li></ul>", "a\nb\nc\ne"),
        ("a\n== B ==\n=== C ===\n{{x}}\n=== D === <!-- -->\ne\n== F ==\n* [[g]]", "a\nB\nD\ne"),
        (":''For b, see c.''\na\n==D==\n{|\n|\ne\n|}\n* f\n==G==\nh", "a\nG\nh"),
        ("{{lang|fr|[[a|b]]}} {{Lang-de|c|d=e}} {{nowrap|1=f = {{small|g}}}}", "b c f = g"),
        ("{{convert|5|km2|abbr=on}}, {{convert|1|to|2|C|F}}", "5 km², 1 to 2 °C"),
        ("{{convert|6|ft|2|in|m}}, {{frac|1|2|3}}, {{formatnum:12}}", "6 ft 2 in, 1 2/3, 12"),
        ("{{As of|2020|05}}, {{nihongo|rain|雨|ame}}", "As of May 2020, rain (雨, ame)"),
        ("a ({{IPA-fr|b}}) {{lang}}.", "a."),
    ],
)
def test_wikitext_becomes_running_text(wikitext, text):
    assert text_of(wikitext) == text


@pytest.mark.parametrize(
    "opening",
    [
        "{{a|",
        "{{lang|fr|",
        "[[a",
        "[[File:a|",
        "[http://a",
        "<ref>",
        "<math>",
        "<nowiki>",
        "<!--",
        "{|",
        "<table>",
        "<div",
    ],
)
def test_an_unclosed_bracket_costs_at_most_its_line(opening):
    rest = "\n\nOne [[b|two]]<ref>c</ref>.\n{|\n|d\n|}\n==E==\nThree {{f}} four]]."
    text = text_of(f"Start.\n\n==A==\n{opening} x{rest}")
    assert text.startswith("Start.\nA\n")
    assert text.endswith("\nOne two.\nE\nThree four.")


def test_any_soup_of_markup_gives_tidy_lines():
    rng = random.Random(0)
    for _ in range(10_000):
        soup = "".join(rng.choices(rng.sample(MARKUP, 12), k=rng.randrange(40)))
        assert not re.search(r"[\0-\t\v-\x1f]|\n\n|  | \n|\n |\A\s|\s\Z", text_of(soup)), soup


def test_deep_and_unbalanced_markup_takes_linear_time():
    """At this size, a quadratic pass would take many seconds on any one of these."""
    pairs = [(mark, "") for mark in MARKUP] + [("{{nowrap|a", "}}"), ("[[a|b", "]]")]
    pairs += [("[", "}}"), ("{|\n", "|}\n"), ("<ref>", "</math>"), ("a,", "{{b}})"), ("'''a", "")]
    pairs += [("<ref>", "</ref "), ("[[a:", "."), ("[", "a"), ("{{a|[[", "}}"), ("(", "{{a}})")]
    text_of("warm")
    for opening, closing in pairs:
        started = time.process_time()
        text_of(opening * 100_000 + closing * 100_000)
        assert time.process_time() - started < 1, opening


def test_generated_articles_agree_with_mwparserfromhell():
    """Every form here means the same to both, however it is nested."""
    forms = [
        "{{box|a=%s|\nb}}",
        "<!-- %s -->",
        "<span class=a>%s</span>",
        "<b>%s</b>",
        "%s &eacute;",
    ]
    leaves = ["rain", "雨", "[[snow]]s", "[[a|hail]]", "[http://a.example fog]", "<ref name=a/>"]
    rng = random.Random(0)

    def markup(choices):
        if len(choices) < 2 or rng.random() < 0.4:
            return rng.choice(leaves)
        form = rng.choice(choices)
        inner = [other for other in choices if other != form or "{{" in form]
        return form % " ".join(markup(inner) for _ in range(rng.randint(1, 2)))

    for _ in range(500):
        wikitext = " ".join(["Start", *(markup(forms) for _ in range(4))])
        expected = mwparserfromhell.parse(wikitext).strip_code()
        assert text_of(wikitext).split() == expected.split(), wikitext


def test_the_header_gives_urls_and_local_namespaces():
    text = "a [[файл:b|c]] [[Категория:D]] [[Беседа:E|f]]"
    batch = parsed(HEADER + page(text, title="Q &amp; A/é?") + "</mediawiki>", line=10)
    assert batch.texts().strings() == ["a f"]
    assert batch.lines.tolist() == [15]
    assert batch.metadata == {"id": ("7",), "url": ("https://wiki.example/wiki/Q_%26_A/%C3%A9%3F",)}


@pytest.mark.parametrize(
    ("base", "start"),
    [
        ("http://a.example/w/index.php?title=B", "http://a.example/w/index.php?title="),
        ("http://a.example/wiki/B/C", "http://a.example/wiki/"),
        ("http://a.example/B", "http://a.example/"),
    ],
)
def test_urls_follow_the_main_page(base, start):
    assert site_of(f"<siteinfo><base>{base}</base></siteinfo>".encode()).url_of("D") == start + "D"


@pytest.mark.parametrize("head", [b"", b"<mediawiki><page>", b"<siteinfo><base>\xd0"])
def test_a_dump_may_lack_its_header(head):
    assert site_of(head) == Site()


def test_a_passage_may_have_no_page():
    for text in ("", HEADER, "</mediawiki>\n"):
        batch = parsed(text, line=3)
        assert (len(batch), batch.dropped) == (0, [])


def test_every_page_is_a_document_or_a_drop():
    pages = [
        page("a", id=1, extra='<redirect title="B" />'),
        page("\n#Redirect: [[B]]", id=2),
        page("#ВИЖ [[B]]", id=3),
        page("a", id=4, ns="<ns>1</ns>"),
        page("a", id=5, ns="", title="Беседа:B"),
        page("{}", id=6).replace("<text>", "<model>json</model><text>"),
        page("a", id=7).replace("</text>", "&</text>"),
        page("a", id=8).replace("</revision>\n</page>", "\n"),
        page(id=9),
        page("#REDIRECT [[B]]", "new", id=10),
        page("old", "", id=11).replace("<text></text>", '<text deleted="deleted" />'),
        page("b", id=12, ns="", title="Up: B").replace("<id>12", "<!-- c --><id>12"),
    ]
    batch = parsed(HEADER + "".join(pages))
    reasons = 3 * ["redirect"] + 3 * ["not_article"] + 3 * ["malformed_page"]
    assert drops(batch) == [(reason, str(id)) for id, reason in enumerate(reasons, 1)]
    assert set(reasons) - set(EXPECTED_DROPS) == {"malformed_page"}
    assert all(re.match("'(Rain|Беседа:B)' ", issue.detail) for issue in batch.dropped)
    assert [issue.line for issue in batch.dropped[:3]] == [5, 8, 12]
    assert batch.texts().strings() == ["new", "", "b"]
    assert batch.column("id") == ("10", "11", "12")


def test_a_page_without_its_start_is_counted():
    batch = parsed("".join(page("a", id=id)[0 if id == 3 else 6 :] for id in range(1, 6)))
    assert drops(batch) == [("malformed_page", id) for id in "1245"]
    assert (batch.column("id"), batch.lines.tolist()) == (("3",), [6])


def test_damage_to_a_page_costs_only_that_page():
    rng = random.Random(0)
    for _ in range(500):
        good = page("é & [[b]]", id=2).encode()
        start = rng.randrange(len(good))
        noise = rng.choice([b"", b"<", b">", b"&", b"\xff", b"\0", b"<!--", b"</text>", b"<a>"])
        damaged = good[:start] + noise + good[start + rng.randrange(7) :]
        batch = parsed(page("first").encode() + damaged + page("last").encode())
        texts = batch.texts().strings()
        assert (texts[0], texts[-1]) == ("first", "last")
        # An end tag that loses its slash opens one more page.
        pages = 2 + max(1, damaged.decode(errors="ignore").count("<page>"))
        assert len(texts) + len(batch.dropped) == pages, damaged


def test_custom_entities_are_never_expanded():
    declared = '<!DOCTYPE mediawiki [<!ENTITY x "boom">]>\n' + HEADER
    assert drops(parsed(declared + page("a X").replace("X", "&x;"))) == [("malformed_page", "7")]


def test_crlf_cdata_and_invalid_bytes_are_read():
    pages = page("é a\n\nb X") + page("Y") + page("e").replace("</r", "<!--<text>f</text>--></r")
    data = pages.replace("\n", "\r\n").replace("Y", "<![CDATA[c<br>]]>&#100;").encode()
    batch = parsed(data.replace(b"X", b"\x81"))
    assert batch.sentences.strings() == ["é a", "b", "c d", "e"]
    assert [(issue.reason, issue.line) for issue in batch.repaired] == [("invalid_utf8", 3)]


def test_the_compiled_decoder_agrees_with_expat_or_declines():
    usual = ["&lt;", "&gt;", "&amp;", "&quot;", "&#039;", *"aé，]\ufffd\r\n\t"]
    unusual = ["&l", "&x;", "&#65;", "]]>", *"&<\ufffe\uffff\0\1"]
    rng = random.Random(0)
    for _ in range(3000):
        parts = rng.choices(usual + rng.sample(unusual, 1), k=6)
        content, expected = "".join(parts), None
        if set(parts) <= set(usual):
            expected = ElementTree.fromstring(f"<a>{content}</a>").text.encode()
        assert decoded_text(content.encode()) == expected, parts


@pytest.fixture(scope="module")
def english(data):
    dump = bz2.decompress((data / "wikipedia" / "enwiki-pages-articles.xml.bz2").read_bytes())
    batches = list(parse_pages(Passage(dump), 0, site_of(dump)))
    texts = {}
    for batch in batches:
        texts |= zip(batch.column("id"), batch.texts().strings(), strict=True)
    return dump, texts, [issue for batch in batches for issue in batch.dropped]


def test_a_real_dump_gives_articles_without_markup(english):
    _, texts, dropped = english
    assert len(texts) == 106
    assert collections.Counter(issue.reason for issue in dropped) == {"redirect": 100}
    assert sum(map(len, texts.values())) > 2_500_000
    marked = [id for id, text in texts.items() if re.search(r"\[\[|{{|<ref", text)]
    assert len(marked) <= 0.01 * len(texts)


def test_a_real_dump_in_another_language_loses_its_files_and_categories(data):
    dump = bz2.decompress((data / "wikipedia" / "bgwiki-pages-articles.xml.bz2").read_bytes())
    batch = parsed(dump.decode("utf-16"))
    (text,) = batch.texts().strings()
    assert drops(batch) == [("not_article", "559"), ("not_article", "560")]
    assert len(text) > 4000
    assert not re.search(r"Категория:|Файл:|Картинка:|[|\r]", text)


def words_in(text):
    return collections.Counter(re.findall(r"\w+", text))


def oracle_words(wikitext):
    """Returns the words that mwparserfromhell finds in all running text, and in paragraphs only."""
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)

    def shown(node):
        if isinstance(node, mwparserfromhell.nodes.Wikilink):
            return not re.match("(?i)(file|image|category):", str(node.title))
        tag = str(getattr(node, "tag", "")).lower()
        return tag not in ("ref", "table", "gallery", "math", "source", "pre")

    for tag in code.filter_tags():
        if not shown(tag):  # A table may lie inside a tag that is shown.
            tag.contents = ""
    marks = [
        "\ue000" if str(node) in ("*", "#", ":", ";") or str(node).startswith("==") else ""
        for node in code.nodes
    ]
    text = "".join(
        mark + mwparserfromhell.wikicode.Wikicode([node]).strip_code(collapse=False)
        for mark, node in zip(marks, code.nodes, strict=True)
        if shown(node)
    ).replace("''", "")
    return words_in(text), words_in(re.sub("(?m)^\ue000.*", "", text))


def agreement(dump, texts, step):
    """Returns the share of our words that the oracle has, and of its paragraphs' words we have."""
    root = ElementTree.fromstring(dump)
    sources = {one.findtext("{*}id"): one.findtext("{*}revision/{*}text") for one in root}
    counts = []
    for id in list(texts)[::step]:
        ours, (running, paragraphs) = words_in(texts[id]), oracle_words(sources[id])
        counts.append([c.total() for c in (ours & running, ours, ours & paragraphs, paragraphs)])
    confirmed, written, kept, expected = map(sum, zip(*counts, strict=True))
    return confirmed / written, kept / expected


def test_the_words_agree_with_mwparserfromhell(english):
    precision, recall = agreement(*english[:2], step=5)
    assert precision > 0.985
    assert recall > 0.995
