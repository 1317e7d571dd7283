"""Lists the compiled functions that the usual jobs call: `python -m tests.signatures`.

A run that compiles misses those that other loops call too, so `make signatures` runs this twice.
"""

import contextlib
import json
import random
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from numba import types

import shardmill
from shardmill.jit import Dispatcher
from tests import release
from tests.tokenizers_of_today import saved

CHINESE = ["北京", "大学", "的", "学生", "今天", "，", "。", "。\n"]


def spelled(kind):
    """Returns an expression for this type."""
    if isinstance(kind, types.BaseNamedTuple):
        name = f"{kind.instance_class.__module__}:{kind.instance_class.__name__}"
        return f"BaseTuple.from_types({spelled_all(kind)}, resolve('{name}'))"
    if isinstance(kind, types.BaseTuple):
        return f"Tuple({spelled_all(kind)})"
    if isinstance(kind, types.Array) and kind.mutable and kind.aligned and kind.layout != "F":
        last = "::1" if kind.layout == "C" else ":"
        return f"{spelled(kind.dtype)}[{':, ' * (kind.ndim - 1)}{last}]"
    return repr(kind).replace("bool", "boolean")


def spelled_all(kinds):
    return f"({', '.join(map(spelled, kinds))}{',' * (len(kinds) == 1)})"


def run_usual_jobs(home):
    release.digests_of_every_task(home)
    english = "\n\n".join([*topics.values()][:30] * 2)
    chinese = random.Random(0).choices(CHINESE, k=9000)
    long_words = " ".join(f"{number:040}" for number in range(3000))
    text = f"{english} café\n{long_words}\n\n{''.join(chinese)}\n"
    (corpus := home / "text.txt").write_text(text)
    options = shardmill.RunOptions(num_workers=1, progress=False)
    vocab = shardmill.VocabConfig(input_file=corpus, vocab_size=500, output_dir=home / "pieces")
    shardmill.train_vocab(vocab, options)
    tokenizers = "vocab.txt", "pieces", saved("roberta", home), saved("xlm-r", home)
    (home / "long.csv").write_text("text,label\n" + "the 0000 café,a\nan object,b\n" * 300)
    for number, name in enumerate(tokenizers):
        shared = {"tokenizer": home / name, "output_dir": home / f"out{number}", "overwrite": True}
        rows = shardmill.ClassificationConfig(train_file=home / "long.csv", **shared)
        shardmill.prepare_classification(rows, options)
        settings = {"input_file": corpus, "masking": "dynamic", "pack": True, **shared}
        shardmill.prepare_pretraining(shardmill.PretrainingConfig(**settings), options)
        shardmill.verify(shardmill.VerifyConfig(data_dir=shared["output_dir"]))
        next(iter(shardmill.open_dataset(shared["output_dir"]).loader("train", batch_size=4)))
    shardmill.prepare_pretraining(shardmill.PretrainingConfig(dedup="near", **settings), options)
    asked = {"id": "1", "question": "who", "answers": [{"text": "the", "answer_start": 0}]}
    (path := home / "squad.json").write_text(json.dumps([{"context": "the end", "qas": [asked]}]))
    shardmill.prepare_squad(shardmill.SquadConfig(train_file=path, **shared), options)


def main():
    lines, for_arguments = set(), Dispatcher._compile_for_args

    def recording(function, *arguments):
        kinds, own = [function.typeof_pyval(one) for one in arguments], function.py_func
        lines.add(f"{own.__module__}:{own.__name__} {spelled_all(kinds)}")
        return for_arguments(function, *arguments)

    Dispatcher._compile_for_args = recording
    with tempfile.TemporaryDirectory() as home, contextlib.redirect_stdout(sys.stderr):
        run_usual_jobs(Path(home))
    print(*sorted(lines), sep="\n")


if __name__ == "__main__":
    main()
