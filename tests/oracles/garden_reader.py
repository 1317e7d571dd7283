"""How many records Model Garden's own input pipeline finds in some shards."""

from official.legacy.bert import input_pipeline

from tests.oracles.shims import serve


def answer(pattern, length, predictions):
    batches = input_pipeline.create_pretrain_dataset(
        [pattern], length, predictions, 512, is_training=False
    )
    return sum(len(features["input_word_ids"]) for features, _ in batches)


serve(answer)
