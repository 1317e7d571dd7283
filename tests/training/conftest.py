import functools
import json
import random

import pytest

import shardmill
from tests.questions import json_lines
from tests.support import verified

SMALL = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 32,
}
QUIET = shardmill.RunOptions(progress=False)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("training")


@pytest.fixture(scope="session")
def small(home):
    """The config of a model that trains in no time."""
    (home / "small.json").write_text(json.dumps(SMALL | {"num_hidden_layers": 1}))
    return home / "small.json"


@pytest.fixture(scope="session")
def weather(home, letters):
    """Rows that are `wet` if they have rain. Train is three shards, sorted by label."""
    rng = random.Random(0)
    for split, count in (("train", 303), ("dev", 37), ("test", 5)):
        lines = ["text,label,score"]
        for number in range(count):
            wet = number >= count // 3
            words = [*rng.choices("abcdefg", k=rng.randint(1, 20)), "rain" if wet else "the"]
            lines.append(f"{' '.join(words)},{'wet' if wet else 'dry'},{2 * wet}")
        (home / f"{split}.csv").write_text("\n".join(lines) + "\n")
    return prepare_rows(home, letters, "weather", num_shards=3)


@pytest.fixture(scope="session")
def rainfall(home, letters, weather):
    return prepare_rows(home, letters, "rainfall", regression=True, label_column="score")


def prepare_rows(home, tokenizer, name, **settings):
    paths = {f"{split}_file": home / f"{split}.csv" for split in ("train", "dev", "test")}
    config = shardmill.ClassificationConfig(
        tokenizer=tokenizer, output_dir=home / name, max_seq_length=32, **paths, **settings
    )
    shardmill.prepare_classification(config, QUIET)
    return home / name


@pytest.fixture(scope="session")
def prose(home, letters):
    """Pretraining examples of very different lengths, with 5 predictions at most."""
    rng = random.Random(0)
    lines = (" ".join(rng.choices("aabc", k=rng.randint(2, 14))) for _ in range(600))
    (home / "prose.txt").write_text("".join(x + rng.choice(["\n", "\n\n"]) for x in lines))
    config = shardmill.PretrainingConfig(
        input_file=home / "prose.txt",
        tokenizer=letters,
        output_dir=home / "prose",
        max_seq_length=32,
        dupe_factor=2,
        dev_fraction=0.1,
    )
    shardmill.prepare_pretraining(config, QUIET)
    return home / "prose"


@pytest.fixture(scope="session")
def packed(home, letters, prose):
    config = shardmill.PretrainingConfig(
        input_file=home / "prose.txt",
        tokenizer=letters,
        output_dir=home / "packed prose",
        max_seq_length=32,
        dev_fraction=0.1,
        masking="dynamic",
        pack=True,
    )
    shardmill.prepare_pretraining(config, QUIET)
    return home / "packed prose"


@pytest.fixture(scope="session")
def tuned(home, weather):
    """A finished run that has learnt `weather`, with two layers."""
    (home / "deeper.json").write_text(json.dumps(SMALL))
    config = shardmill.TrainConfig(
        data_dir=weather,
        model_config=home / "deeper.json",
        output_dir=home / "tuned",
        num_train_steps=120,
        learning_rate=0.01,
        max_eval_examples=20,
    )
    shardmill.train(config)
    return home / "tuned"


@pytest.fixture
def train(run, weather, small, tmp_path):
    """Runs `train` in this process, by default for a few updates into `tmp_path / "run"`."""

    def train(**flags):
        model = {} if "init_checkpoint" in flags else {"model_config": small}
        model["dropout"] = 0  # It is slow to trace.
        defaults = {"data_dir": weather, "output_dir": tmp_path / "run", "num_train_steps": 4}
        flags = {**model, **defaults, "log_steps": 1, **flags}
        return run("train", **{name: value for name, value in flags.items() if value is not None})

    return train


def row_for(task, rng):
    """Entities are digits, labels are letters, rain is the answer, and a query is in its text."""
    words = rng.sample("abcdefgh", rng.randint(1, 4))
    if task == "tagging":
        words.insert(rng.randrange(len(words)), rng.choice(["17", "2"]))
        return {"tokens": words, "tags": ["B-N" if word.isdigit() else "O" for word in words]}
    if task == "multi_label":
        return {"text": " ".join(words), "labels": sorted({"a", "b"} & {*words})}
    if task == "choice":
        words.insert(place := rng.randint(0, len(words)), "rain")
        return {"context": "the", "choices": words, "label": place}
    return {
        "query": f"x {words[0]}",
        "positive": words[0].translate(str.maketrans("abcdefgh", "12345678")),
        "negatives": ["9"] * (len(words) > 2),
    }


@pytest.fixture(scope="session")
def dataset(home, letters):
    @functools.cache
    def dataset(task):
        rng, paths = random.Random(0), {n: home / f"{task}_{n}.jsonl" for n in ("train", "dev")}
        for path, count in zip(paths.values(), (200, 40), strict=True):
            path.write_text(json_lines([row_for(task, rng) for _ in range(count)]))
        settings = {f"{name}_file": path for name, path in paths.items()}
        settings |= {"multi_label": True} if task == "multi_label" else {}
        name = "classification" if task == "multi_label" else task
        kind = getattr(shardmill, f"{name.title()}Config")
        config = kind(tokenizer=letters, output_dir=home / task, max_seq_length=8, **settings)
        getattr(shardmill, f"prepare_{name}")(config, QUIET)
        return verified(home / task)

    return dataset
