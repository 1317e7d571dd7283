"""The ids that BERT's or ALBERT's own tokenizer gives each line of some files."""

import functools

from tests.oracles.shims import reference, serve


def remembering(bert, vocab, lower):
    """BERT's tokenizer, which works out each character and word once. These steps are pure."""
    tokenizer = bert.FullTokenizer(vocab, lower)
    steps = {
        bert: ("_is_control", "_is_whitespace", "_is_punctuation"),
        tokenizer.basic_tokenizer: ("_is_chinese_char", "_run_strip_accents", "_run_split_on_punc"),
        tokenizer.wordpiece_tokenizer: ("tokenize",),
    }
    for owner, names in steps.items():
        for name in names:
            setattr(owner, name, functools.cache(getattr(owner, name)))
    return tokenizer


def answer(vocab, lower, paths):
    if vocab.endswith(".model"):
        albert = reference("albert.tokenization")
        tokenizer = albert.FullTokenizer(None, lower, vocab)

        def prepare(line):
            return albert.preprocess_text(line, lower=lower)
    else:
        tokenizer, prepare = remembering(reference("bert.tokenization"), vocab, lower), str

    def ids(path):
        with open(path, encoding="utf-8", newline="") as stream:
            lines = stream.read().split("\n")
        return [tokenizer.convert_tokens_to_ids(tokenizer.tokenize(prepare(x))) for x in lines]

    return [ids(path) for path in paths]


serve(answer)
