"""TAPAS's own way from a task's released files to examples. It writes those of each split."""

import functools
import itertools
import json
import shutil
import tempfile
import time
from pathlib import Path

import tensorflow as tf

from tests.oracles.shims import serve
from tests.oracles.tapas_shims import mend_faults, tapas


def completed(task, folder, scratch):
    """Its converters want every file of a release, and a sample has only some."""
    shutil.copytree(folder, scratch, copy_function=shutil.copyfile)
    if task == "WTQ":
        names = (f"random-split-{n}-{split}" for n in range(1, 6) for split in ("train", "dev"))
        for path in (scratch / "data" / f"{name}.tsv" for name in ("training", *names)):
            if not path.exists():
                path.write_text("id\tutterance\tcontext\ttargetValue\n")
    if task.startswith("WIKISQL"):
        for split, suffix in itertools.product(("train", "dev"), (".jsonl", ".tables.jsonl")):
            if not (scratch / f"{split}{suffix}").exists():
                shutil.copy(scratch / f"test{suffix}", scratch / f"{split}{suffix}")
    if task == "TABFACT":
        (scratch / "collected_data").mkdir()
        (scratch / "data" / "train_id.json").write_text(json.dumps([]))
        for number, split in enumerate(("val", "test"), 1):
            statements = scratch / "tokenized_data" / f"{split}_examples.json"
            shutil.copy(statements, scratch / "collected_data" / f"r{number}_training_all.json")
    return str(scratch)


def convert(task, folder, files, vocab, length, mend, output, remember=False):
    """Returns the CPU time and, for each file, how many questions it has and which were refused.

    To `remember` is to parse and tokenize each text once, which changes only the time.
    """
    examples, numbers = tapas("utils.tf_example_utils"), tapas("utils.number_annotation_utils")
    if mend:
        mend_faults()
    settings = {"max_column_id": 256, "max_row_id": 256, "drop_rows_to_fit": True}
    converter = examples.ToClassifierTensorflowExample(
        examples.ClassifierConversionConfig(vocab, length, strip_column_names=False, **settings)
    )
    if remember:
        parsing = tapas("utils.number_utils")
        parsing.parse_text = functools.cache(parsing.parse_text)
        parsing._parse_date = functools.cache(parsing._parse_date)
        converter._tokenizer.tokenize = functools.cache(converter._tokenizer.tokenize)
    counts = {name: {"questions": 0, "refused": []} for name in files}
    with tempfile.TemporaryDirectory() as scratch:
        source, kind = completed(task, folder, Path(scratch, "in")), tapas("utils.tasks").Task[task]
        create = tapas("utils.task_utils").create_interactions
        started = time.process_time()
        create(kind, source, scratch, None)
        for name in files:
            records = tf.data.TFRecordDataset(f"{scratch}/interactions/{name}.tfrecord")
            with tf.io.TFRecordWriter(f"{output}/{name}.tfrecord") as writer:
                for record in records.as_numpy_iterator():
                    interaction = tapas("protos.interaction_pb2").Interaction.FromString(record)
                    counts[name]["questions"] += len(interaction.questions)
                    numbers.add_numeric_values(interaction)
                    for index, question in enumerate(interaction.questions):
                        try:
                            writer.write(converter.convert(interaction, index).SerializeToString())
                        except ValueError:
                            counts[name]["refused"].append(question.id)
            shutil.copy(f"{scratch}/interactions/{name}.tfrecord", f"{output}/{name}.interactions")
    return counts | {"seconds": time.process_time() - started}


if __name__ == "__main__":
    serve(lambda jobs: [convert(**job) for job in jobs])
