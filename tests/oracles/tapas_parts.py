"""Smaller questions to TAPAS: its numbers, its spelling, its reader and its scorer."""

from tests.oracles.shims import serve
from tests.oracles.tapas_shims import mend_faults, tapas


def values(texts, mend):
    if mend:
        mend_faults()

    def plain(value):
        date = value.date
        return [
            value.HasField("date"),
            value.float_value + 10_000 * date.year + 100 * date.month + date.day,
        ]

    parse, tidy = (
        tapas("utils.number_utils").parse_text,
        tapas("utils.text_utils").normalize_for_match,
    )
    return [[plain(value) for span in parse(tidy(text)) for value in span.values] for text in texts]


def spellings(texts):
    utils = tapas("utils.text_utils")

    def number(text):
        try:
            return repr(utils.convert_to_float(text))
        except ValueError:
            return "None"

    return [[utils.wtq_normalize(text), number(text)] for text in texts]


def read(paths, length, predictions):
    import tensorflow as tf

    module = tapas("datasets.table_dataset")
    kind = module.TableTask.PRETRAINING if predictions else module.TableTask.CLASSIFICATION
    wanted = [not predictions] * 4
    parse = module.parse_table_examples(length, predictions, kind, *wanted, False, 0, {})
    return sum(1 for _ in tf.data.TFRecordDataset(paths).map(parse))


def score(interactions, predictions):
    scorer = tapas("scripts.calc_metrics_utils")
    examples = scorer.read_data_examples_from_interactions(interactions)
    scorer.read_predictions(predictions, examples)
    return float(scorer.calc_denotation_accuracy(examples, None, ""))


serve(lambda calls: [globals()[name](**arguments) for name, arguments in calls])
