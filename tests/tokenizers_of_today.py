"""Small tokenizers of the kinds that only a `tokenizer.json` describes, trained by `tokenizers`."""

import functools
from pydoc_data.topics import topics

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
BOS, PAD, EOS, UNK, MASK = range(5)
TEXT = [*list(topics.values())[:25], "東京は晴れです。 привет читатель फूल फल café 1990, 2,000"]


def trained(model, trainer, splitter, normalizer=None, processor=None):
    library = Tokenizer(model)
    library.pre_tokenizer = splitter
    if normalizer:
        library.normalizer = normalizer
    library.train_from_iterator(TEXT, trainer)
    library.post_processor = processor or processors.RobertaProcessing(
        ("</s>", EOS), ("<s>", BOS), add_prefix_space=False
    )
    return library


def byte_bpe(splitter=None, specials=SPECIALS, **others):
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    return trained(models.BPE(), trainer, splitter or pre_tokenizers.ByteLevel(False), **others)


def unigram(splitter, normalizer):
    trainer = trainers.UnigramTrainer(
        vocab_size=400, special_tokens=SPECIALS, unk_token="<unk>", show_progress=False
    )
    return trained(models.Unigram(), trainer, splitter, normalizer)


def plain_bpe():
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=SPECIALS, show_progress=False)
    return trained(models.BPE(unk_token="<unk>"), trainer, pre_tokenizers.Whitespace())


def with_added(library, *tokens):
    library.add_tokens(list(tokens))
    return library


_MARKING = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
_COLLAPSING = [
    normalizers.Nmt(),
    normalizers.NFKC(),
    normalizers.Strip(left=False),
    normalizers.Replace(Regex(" {2,}"), "▁"),
]
_QUOTING = [
    normalizers.Replace("''", '"'),
    normalizers.NFKD(),
    normalizers.StripAccents(),
    normalizers.Lowercase(),
]
_OWN_PATTERN = [
    pre_tokenizers.Split(Regex(r"\p{L}+ ?|\p{N}{1,3}"), "isolated"),
    pre_tokenizers.ByteLevel(False, use_regex=False),
]
COMPILED, BY_WORD, WHOLE = "compiled", "each distinct word", "each whole text"
KINDS = {
    "roberta": (COMPILED, byte_bpe),
    "gpt2": (
        COMPILED,
        lambda: byte_bpe(specials=["<|endoftext|>"], processor=processors.ByteLevel()),
    ),
    "prefix space": (
        COMPILED,
        lambda: byte_bpe(pre_tokenizers.ByteLevel(True), normalizer=normalizers.NFKC()),
    ),
    "added": (
        COMPILED,
        lambda: with_added(byte_bpe(normalizer=normalizers.NFC()), "  ", "the", "é"),
    ),
    "xlm-r": (COMPILED, lambda: unigram(_MARKING, normalizers.NFKC())),
    "albert": (
        COMPILED,
        lambda: with_added(unigram(_MARKING, normalizers.Sequence(_QUOTING)), "AB"),
    ),
    "only metaspace": (
        COMPILED,
        lambda: unigram(pre_tokenizers.Metaspace(), normalizers.Sequence(_COLLAPSING)),
    ),
    "plain bpe": (BY_WORD, plain_bpe),
    "own pattern": (WHOLE, lambda: byte_bpe(pre_tokenizers.Sequence(_OWN_PATTERN))),
    "first only": (
        WHOLE,
        lambda: unigram(pre_tokenizers.Metaspace(prepend_scheme="first"), normalizers.Nmt()),
    ),
    "blanked": (
        WHOLE,
        lambda: unigram(
            pre_tokenizers.Metaspace(),
            normalizers.Sequence([normalizers.Replace(Regex("[.,]"), " "), *_COLLAPSING]),
        ),
    ),
    "added phrase": (WHOLE, lambda: with_added(byte_bpe(), "a b")),
}


@functools.cache
def library_of(kind):
    return KINDS[kind][1]()


def saved(kind, folder):
    """Writes one of the `KINDS` into a new folder, and returns that."""
    (folder := folder / kind).mkdir(parents=True, exist_ok=True)
    library_of(kind).save(str(folder / "tokenizer.json"))
    return folder
