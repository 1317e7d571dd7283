"""`prepare_truecasing`. The tokenizer must lower-case, or the ids would give the labels away."""

from shardmill.tasks import BadInput, PrepareJsonLines, run_build
from truecasing import records


class PrepareTruecasing(PrepareJsonLines):
    task = "truecasing"

    @staticmethod
    def schema(config):
        return records.schema(config.max_seq_length)

    @staticmethod
    def convert(row, config, tokenizer):
        if not isinstance(row.get("text"), str):
            raise BadInput("no_text", "it has no text under the key 'text'")
        return records.example_of(row["text"], config.max_seq_length, tokenizer)[0]


def prepare_truecasing(config, options=None):
    return run_build(PrepareTruecasing(config), options)
