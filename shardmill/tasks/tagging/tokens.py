"""Tokenizes sentences whole, as raw text will be, and gives each token the tag of its word."""

import dataclasses
import string
import unicodedata
from collections.abc import Sequence
from typing import Self

import numpy as np

from shardmill.jit import Bools, Ids, Ints
from shardmill.tasks.tagging.sentences import Sentence, is_unspaced
from shardmill.tasks.tagging.tags import OUTSIDE, continuation_of
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import offsets_from_lengths

_CAREFUL_ROUNDS = 2


@dataclasses.dataclass(frozen=True)
class TaggedTokens:
    """Sentence `s` has the tokens from `bounds[s]` up to `bounds[s + 1]`, at its `offsets`.

    A model is scored at the `words`: those of the file if it has any, and else those of raw text.
    It learns at the `starts`, which add the words of raw text that lie inside an entity's word or
    are in a script without spaces. Learning O at the others, such as the parts of a URL, costs a
    fifth of the F1 on WNUT-17. `tags` are places in a list.
    """

    ids: Ids
    bounds: Ints
    offsets: Ints
    starts: Bools
    words: Bools
    tags: Ints

    @classmethod
    def of(
        cls, sentences: Sequence[Sentence], tokenizer: Tokenizer
    ) -> tuple[Self, list[str], Ints, Ints]:
        """Also returns that list, and the sentence of each cut token and each word without one."""
        text = "".join(f"{one.text}\n" for one in sentences)
        firsts = offsets_from_lengths([len(one.text) + 1 for one in sentences])
        owners = np.repeat(np.arange(len(sentences)), [len(one.spans) for one in sentences])
        spans = np.array([span for one in sentences for span in one.spans], np.int64).reshape(-1, 2)
        spans += firsts[owners, None]
        ids, offsets, cuts = _tokenize_around(text, firsts, spans.ravel(), tokenizer)

        lacking = ~_first_tokens(offsets, spans)[1]
        at = np.searchsorted(offsets[:, 1], spans[lacking, 0], "right")
        ids = np.insert(ids, at, tokenizer.unk_id if tokenizer.unk_id >= 0 else tokenizer.pad_id)
        is_added = np.insert(np.zeros(len(offsets), np.bool_), at, True)
        offsets = np.insert(offsets, at, spans[lacking], axis=0)
        first_tokens = _first_tokens(offsets, spans)[0]
        first_tokens[lacking] = np.flatnonzero(is_added)

        sentence_of = np.searchsorted(firsts, offsets[:, 0], "right") - 1
        words = np.isin(np.arange(len(ids)), first_tokens)
        starts = words | _starts_of_words(text, offsets, spans[:, 1])
        words |= starts & ~np.array([one.has_words for one in sentences], np.bool_)[sentence_of]
        given = [tag for one in sentences for tag in one.tags or [OUTSIDE] * len(one.spans)]
        names, tags = _tags_of_tokens(given, first_tokens, offsets[:, 0], spans[:, 1])

        inner = np.flatnonzero(starts & ~words & (tags == 0))
        starts[inner] = [is_unspaced(text[at]) for at in offsets[inner, 0].tolist()]
        is_entity = np.array([tag != OUTSIDE for tag in given], np.bool_)
        splitting = np.searchsorted(firsts, np.intersect1d(cuts, spans[is_entity]), "right") - 1
        bounds = np.searchsorted(sentence_of, np.arange(len(sentences) + 1))
        tokens = cls(ids, bounds, offsets - firsts[sentence_of, None], starts, words, tags)
        return tokens, names, splitting, owners[lacking]


def _tokenize_around(
    text: str, firsts: Ints, edges: Ints, tokenizer: Tokenizer
) -> tuple[Ids, Ints, Ints]:
    """Where one of the `edges` lies inside a token, the text is tokenized apart on either side.

    Returns the ids, their offsets in `text`, and those cuts. A cut changes the tokens beside it,
    which may then cross other edges, so the last round cuts at all of those that have no space.
    """
    cuts = np.empty(0, np.int64)
    for turn in range(_CAREFUL_ROUNDS + 2):
        starts, stops = np.union1d(firsts[:-1], cuts), np.union1d(firsts[1:] - 1, cuts)
        pieces = [
            text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        ]
        tokens, offsets = tokenizer.encode_passages(pieces)
        offsets = np.maximum.accumulate(
            offsets + np.repeat(starts, np.diff(tokens.bounds))[:, None]
        )
        later = np.append(offsets[:, 0], len(text))[np.searchsorted(offsets[:, 1], edges, "right")]
        if not len(inside := edges[later < edges]) or turn > _CAREFUL_ROUNDS:
            break
        if turn == _CAREFUL_ROUNDS:
            near = np.isin(
                firsts.searchsorted(edges, "right"), firsts.searchsorted(inside, "right")
            )
            tight = [
                at
                for at in edges[near].tolist()
                if at and not any(map(str.isspace, text[at - 1 : at + 1]))
            ]
            inside = np.append(inside, np.array(tight, np.int64))
        cuts = np.union1d(cuts, inside)
    return tokens.ids, offsets, cuts


def _first_tokens(offsets: Ints, spans: Ints) -> tuple[Ints, Bools]:
    """Returns the first token that covers a character of each span, and whether there is one."""
    filled = np.append(np.flatnonzero(offsets[:, 1] > offsets[:, 0]), len(offsets))
    found = filled[np.searchsorted(offsets[filled[:-1], 1], spans[:, 0], "right")]
    starts = np.append(offsets[:, 0], np.iinfo(np.int64).max)[found]
    return found, (starts < spans[:, 1]) & (spans[:, 0] < spans[:, 1])


def _starts_of_words(text: str, offsets: Ints, span_ends: Ints) -> Bools:
    """As for BERT, a word ends at a space or a punctuation mark, and a Chinese character is one.

    The end of a span also ends a word. A token that shares a character with the last opens none.
    """
    points = np.frombuffer(f"{text}\n".encode("utf-32-le", "surrogatepass"), "<u4")
    distinct, places = np.unique(points, return_inverse=True)
    is_apart = np.array([_stands_apart(chr(point)) for point in distinct.tolist()], np.bool_)[
        places
    ]
    opens = is_apart | np.roll(is_apart, 1)
    opens[span_ends] = True
    filled, starts = np.flatnonzero(offsets[:, 1] > offsets[:, 0]), np.zeros(len(offsets), np.bool_)
    firsts, ends_before = offsets[filled, 0], np.append(0, offsets[filled, 1])[:-1]
    passed = offsets_from_lengths(opens)  # Characters without a token may lie between two tokens.
    starts[filled] = (firsts >= ends_before) & (passed[firsts + 1] > passed[ends_before])
    return starts


def _stands_apart(char: str) -> bool:
    category = unicodedata.category(char)[0]
    is_letter = category == "L" and is_unspaced(char) and not "\uff00" <= char <= "\uffef"
    return char.isspace() or char in string.punctuation or category == "P" or is_letter


def _tags_of_tokens(
    given: Sequence[str], first_tokens: Ints, token_starts: Ints, span_ends: Ints
) -> tuple[list[str], Ints]:
    """A span's first token has its tag, its others continue that, and any token outside has O."""
    names = list(dict.fromkeys([OUTSIDE, *given, *map(continuation_of, dict.fromkeys(given))]))
    codes = {name: number for number, name in enumerate(names)}
    own = np.array([*map(codes.__getitem__, given), 0], np.int64)
    continued = np.array([codes[continuation_of(name)] for name in names], np.int64)
    span_of = np.searchsorted(first_tokens, np.arange(len(token_starts)), "right") - 1
    tags = np.where(token_starts < np.append(span_ends, 0)[span_of], continued[own[span_of]], 0)
    tags[first_tokens] = own[:-1]
    return names, tags
