"""Turns a question into a pair of texts for each of its options."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np

from shardmill.features.labels import canonical_form, label_of
from shardmill.features.text_pairs import TextPairs
from shardmill.jit import Ints
from shardmill.tasks.choice.config import FROM_1, LETTER, TEXT
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts

_BLANK = re.compile(r"(?<![^\W_])_+(?![^\W_])")


class Question(msgspec.Struct, frozen=True):
    """`label` is as the file has it, or "". `keys` are the options' own names, if they have any."""

    line: int
    context: str
    question: str
    choices: Sequence[str]
    label: str = ""
    keys: Sequence[str] = ()

    def answer(self, label_format: str) -> int | None:
        """Returns the place of the option that the label names, if it names one."""
        label = canonical_form(label_of(self.label)).casefold()
        if label_format == TEXT:
            names = [canonical_form(label_of(one)).casefold() for one in self.choices]
        elif label_format == LETTER:
            letters = (chr(ord("a") + number) for number in range(len(self.choices)))
            label, names = label.strip("()."), [key.casefold() for key in self.keys or letters]
        else:
            names = [str(n + (label_format == FROM_1)) for n in range(len(self.choices))]
        return names.index(label) if label and label in names else None

    def endings(self) -> list[str]:
        """An option fills the question's blank, as in RACE, or else follows the question."""
        before, *after = _BLANK.split(self.question, maxsplit=1)
        if after:
            return [f"{before}{choice}{after[0]}" for choice in self.choices]
        return [f"{before} {choice}".strip() for choice in self.choices]


def tokenize_questions(
    questions: Sequence[Question], tokenizer: Tokenizer, length: int
) -> tuple[TextPairs, Ints, dict[str, int]]:
    """Returns the pairs, the number that each question has, and the counts of words."""
    sizes = np.array([len(question.choices) for question in questions], np.int64)
    contexts = Texts.of(one.context for one in questions).select(
        np.repeat(np.arange(len(sizes)), sizes)
    )
    endings = Texts.of(ending for question in questions for ending in question.endings())
    pairs, words = TextPairs.tokenize(contexts, endings, tokenizer, length)
    return pairs, sizes, words
