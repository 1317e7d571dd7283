"""Runs BERT's own SQuAD converter, or ALBERT's for a SentencePiece model: `FILE VOCAB OUTPUT`."""

import sys

from tests.oracles.shims import reference


def main() -> None:
    source, vocab, output = sys.argv[1:]
    if vocab.endswith(".model"):
        squad, more = reference("albert.squad_utils"), {"do_lower_case": True}
        tokenizer = reference("albert.tokenization").FullTokenizer(None, True, vocab)
    else:
        squad, more = reference("bert.run_squad"), {}
        tokenizer = reference("bert.tokenization").FullTokenizer(vocab, True)
    examples, writer = squad.read_squad_examples(source, True), squad.FeatureWriter(output, True)
    squad.convert_examples_to_features(
        examples, tokenizer, 384, 128, 64, True, writer.process_feature, **more
    )
    writer.close()


if __name__ == "__main__":
    main()
