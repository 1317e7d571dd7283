"""A checksum of each window that BERT's own converter gives a SQuAD file, and its labels."""

import zlib

from tests.oracles.shims import reference, remembering, serve


def answer(path, vocab, length, stride, query_length):
    squad, bert = reference("bert.run_squad"), reference("bert.tokenization")
    tokenizer = remembering(bert, bert.FullTokenizer(vocab, True))
    windows = []

    def keep(made):
        size = sum(made.input_mask)
        best = [place for place, is_best in made.token_is_max_context.items() if is_best]
        window = [made.input_ids[:size], sum(made.segment_ids), best, made.unique_id]
        labels = [made.example_index, made.start_position, made.end_position]
        windows.append([zlib.crc32(repr([window]).encode()), *labels])

    examples = squad.read_squad_examples(path, is_training=True)
    squad.convert_examples_to_features(
        examples, tokenizer, length, stride, query_length, True, keep
    )
    return windows


serve(answer)
