"""Runs BERT's own converter on a folder with MRPC's train.tsv: `DATA_DIR VOCAB OUTPUT`."""

import sys

from tests.oracles.shims import reference


def main() -> None:
    data_dir, vocab, output = sys.argv[1:]
    classifier = reference("bert.run_classifier")
    tokenizer = reference("bert.tokenization").FullTokenizer(vocab, True)
    processor = classifier.MrpcProcessor()
    examples = processor.get_train_examples(data_dir)
    classifier.file_based_convert_examples_to_features(
        examples, processor.get_labels(), 128, tokenizer, output
    )


if __name__ == "__main__":
    main()
