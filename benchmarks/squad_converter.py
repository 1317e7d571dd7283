"""Runs the reference's SQuAD converter for a kind of tokenizer: `FILE VOCAB OUTPUT`.

For SentencePiece that is Model Garden's copy of ALBERT's. The package albert-tensorflow counts
bytes as characters, and fails on the first context that is not ASCII.
"""

import importlib
import sys

from tests.oracles.shims import reference


def main() -> None:
    source, vocab, output = sys.argv[1:]
    if vocab.endswith(".model"):
        squad = importlib.import_module("official.nlp.data.squad_lib_sp")
        tokenizer = squad.tokenization.FullSentencePieceTokenizer(vocab)
        examples, more = squad.read_squad_examples(source, True, False), {"do_lower_case": True}
    else:
        squad = reference("bert.run_squad")
        tokenizer = reference("bert.tokenization").FullTokenizer(vocab, True)
        examples, more = squad.read_squad_examples(source, True), {}
    writer = squad.FeatureWriter(output, True)
    squad.convert_examples_to_features(
        examples, tokenizer, 384, 128, 64, True, writer.process_feature, **more
    )
    writer.close()


if __name__ == "__main__":
    main()
