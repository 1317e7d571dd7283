"""The ids that BERT's or ALBERT's own tokenizer gives each line of some files."""

from tests.oracles.shims import reference, remembering, serve


def answer(vocab, lower, paths):
    if vocab.endswith(".model"):
        albert = reference("albert.tokenization")
        tokenizer = albert.FullTokenizer(None, lower, vocab)

        def prepare(line):
            return albert.preprocess_text(line, lower=lower)
    else:
        bert = reference("bert.tokenization")
        tokenizer, prepare = remembering(bert, bert.FullTokenizer(vocab, lower)), str

    def ids(path):
        with open(path, encoding="utf-8", newline="") as stream:
            lines = stream.read().split("\n")
        return [tokenizer.convert_tokens_to_ids(tokenizer.tokenize(prepare(x))) for x in lines]

    return [ids(path) for path in paths]


serve(answer)
