"""Each page's commands run in order, on small stand-ins for the reader's files and models."""

import bz2
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
import yaml

from shardmill.cli.commands import all_commands
from shardmill.cli.main import main
from tests import corpora
from tests.questions import json_lines
from tests.support import ROOT, slow
from tests.test_docs import DOCS, PAGES, blocks, commands_in, name_of, shell_lines

# These need a store, a cluster, a TPU or a client, and have tests of their own, or none.
ELSEWHERE = re.compile(r"://|--runner|--tpu|/shared/|^serve")
TUTORIALS = sorted((DOCS / "tutorials").glob("*.md"))
GUIDES = [page for page in PAGES if page not in TUTORIALS]
# The tests of installing and of serving cover these steps of a tutorial.
INSTALLS_OR_SERVES = re.compile(r"python3.11 -m venv |pip install |shardmill serve |curl ")
SNIPPETS = "tables/tapas_testdata/pretrain_interactions.txtpb"
# The page on recipes links to these without showing their commands.
RECIPES = {
    "glue": "prepare mrpc stsb",
    "albert": "prepare train",
    "distilroberta": "prepare train",
    "squad": "prepare train",
    "scratch": "vocab prepare pretrain prepare_mrpc train",
    "languages": "vocab prepare pretrain",
}
LIMITS = {
    "num_train_steps": 2,
    "train_batch_size": 8,
    "gradient_accumulation_steps": 2,
    "max_seq_length": 512,
    "vocab_size": 2000,
    "token_budget": 50_000,
    "num_augmentations": 2,
}
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
MODELS = (
    *("albert/albert-base-v2", "sentence-transformers/all-MiniLM-L6-v2"),
    "google/bert_uncased_L-2_H-128_A-2",
    *("distilroberta-base", "gpt2", "FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"),
    *(f"google-bert/bert-base-{kind}" for kind in ("uncased", "multilingual-cased")),
)


def with_recipes_as_flags(arguments):
    """A recipe's config file gives way to the flags after it."""
    settings, others = {}, []
    for argument in arguments:
        if argument.startswith("--config=examples/"):
            settings = yaml.safe_load((ROOT / argument.partition("=")[2]).read_text())
        else:
            others.append(argument)
            settings.pop(argument[2:].partition("=")[0], None)
    listed = {name: one if isinstance(one, list) else [one] for name, one in settings.items()}
    return [*(f"--{name}={value}" for name in listed for value in listed[name]), *others]


def shortened(name, arguments):
    flags = dict(
        argument[2:].split("=", 1) for argument in arguments if re.match(r"--\w+=", argument)
    )
    changes = {n: min(int(float(flags[n])), most) for n, most in LIMITS.items() if n in flags}
    if "dev_fraction" in flags:
        changes["dev_fraction"] = 0.3
    if name in ("train", "distill", "sweep"):
        changes |= {"num_train_steps": 2, "dropout": 0}
        changes |= {"model_config": "student.json"} if "model_config" in flags else {}
    dropped = (*(f"--{name}=" for name in changes), "--num_train_epochs")
    kept = [argument for argument in arguments if not argument.startswith(dropped)]
    return [name, *kept, *(f"--{name}={value}" for name, value in changes.items())]


def write_inputs(home, data):
    def write(name, content):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def head(path, lines=9):
        return b"".join((data / path).read_bytes().splitlines(keepends=True)[:lines])

    texts = {}
    for language in corpora.LANGUAGES:
        count = 500 if language == "en" else 150  # English alone must fill a vocabulary.
        text = head(f"corpus/{language}.txt", count).decode()
        lines = [line[:150] for line in text.splitlines() if line]
        texts[language] = [lines[at : at + 2] for at in range(0, len(lines) - 1, 2)]
        write(f"corpus/{language}.txt", corpora.sentences(texts[language]))
    write("en.txt", head("corpus/en.txt", 1000).replace(b".\n", b".\n\n", 300))
    write("en/a.jsonl.gz", gzip.compress(corpora.jsonl(texts["en"])))
    write("hi/a.parquet", corpora.parquet(texts["hi"]))
    crawl = corpora.jsonl(texts["de"]).replace(b'"text"', b'"content"')
    write("crawl/a.jsonl.zst", pa.compress(crawl, "zstd", asbytes=True))
    stories = list(corpora.documents_in(data / "corpus" / "hi.txt"))
    pages = [story[:40] for story in stories]
    write("crawl/a.warc.wet.gz", gzip.compress(corpora.wet(pages[3:])))
    dump = bz2.compress(corpora.mediawiki(pages[:3]))
    write("hiwiki-latest-pages-articles-multistream.xml.bz2", dump)
    write("gutenberg.zip", corpora.zipped({"a.txt": b"It was a dark\nand stormy night.\n"}))
    write("more/a.txt", "The rain fell\nin torrents.\n")
    write("job.yaml", *blocks(DOCS / "how-to" / "raw-dumps.md", "yaml"))

    for path in (data / "glue").glob("*/*.tsv"):
        write(f"glue_data/{path.parent.name}/{path.name}", head(path))
    shutil.copytree(data / "xnli", home / "xnli", copy_function=shutil.copyfile)
    for name in ("dev", "new"):
        write(f"{name}.csv", "text,label\nA fine film,good\nNever again,bad\n")
    write("pairs.csv", "sentence1,sentence2\nIt rained,It is wet\n")
    write("labelled_pairs.csv", "sentence1,sentence2,label\nIt rained,It is wet,1\n")
    write(
        "train.csv",
        "text,label\n" + "".join(f"Film {n},{'good' if n % 2 else 'bad'}\n" for n in range(8)),
    )
    write("topics.csv", 'text,labels\nA fine film,"film,praise"\nNever again,\n')
    for split in ("train", "dev"):
        write(f"{split}.conll", "Ada\tB-PER\nleft\tO\n")
    write("questions.jsonl", head("choice/openbookqa/dev.jsonl"))
    for name in ("search", "selqa/train", "selqa/dev", "selqa/test"):
        write(f"{name}.jsonl", head("retrieval/selqa/dev.jsonl", 4))
    for name in ("labelled", "fewer"):
        write(f"{name}.tsv", head("glue/SST-2/train.tsv"))
    write("unlabelled.tsv", "sentence\n" + "".join(f"film {n} is long\n" for n in range(20)))
    write("sentences.txt", head("corpus/en.txt"))
    write("train-0.tsv.gz", gzip.compress(b"1\t7\tIt rained\tIt is wet\n0\t8\tIt is dry\tRain\n"))

    article = json.loads((data / "squad" / "dev-part-v2.0.json").read_text())["data"][0]
    squad = {"data": [{"paragraphs": article["paragraphs"][:1]}]}
    for name in ("train-v2.0", "dev-v2.0"):
        write(f"{name}.json", json.dumps(squad))
    answered = [question for question in article["paragraphs"][0]["qas"] if question["answers"]]
    squad = {"data": [{"paragraphs": [article["paragraphs"][0] | {"qas": answered}]}]}
    for name in ("train-part-v1.1", "xquad/xquad.en"):
        write(f"squad_data/{name}.json", json.dumps(squad))
    for split in ("train", "dev"):
        write(f"v1.0/{split}/a.jsonl.gz", gzip.compress(head("nq/simplified-train.jsonl", 1)))
        for folder in (".", "wikinews"):
            write(f"{folder}/{split}.jsonl", head("headlines/wikinews/dev.jsonl", 4))
        write(
            f"sqa/random-split-1-{split}.tsv",
            "question\ttable_file\tanswer_text\nwhich?\tcities.csv\tOslo\n",
        )
    write("new.jsonl", json_lines([{"id": "1", "question": "Where?", "context": "In Oslo."}]))
    for name in ("new_stories", "wikinews/test"):
        write(f"{name}.jsonl", head("headlines/wikinews/test.jsonl", 2))
    for folder in (".", "sqa"):
        write(f"{folder}/cities.csv", "city,country\nOslo,Norway\nRome,Italy\n")
    write("wiki_tables/a.txtpb", (data / SNIPPETS).read_bytes())
    write("student.json", json.dumps(TINY))


@pytest.fixture(scope="module")
def belongings(data, bert, tmp_path_factory):
    """What the pages take for granted: files, models, and what other pages have made."""
    write_inputs(home := tmp_path_factory.mktemp("guides"), data)

    def make(line):
        assert main(line.split()) == 0

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        shutil.copy(bert, "vocab.txt")
        for name, language in (("out", "en"), ("january", "de"), ("february", "ar")):
            flags = f"--input_file=corpus/{language}.txt --dupe_factor=1 --output_dir={name}"
            make(f"prepare_pretraining --tokenizer=vocab.txt {flags}")
        make("prepare_glue --task_name=MRPC --data_dir=glue_data --tokenizer=out --output_dir=mrpc")
        brief = "--num_train_steps=1 --train_batch_size=2 --dropout=0"
        make(f"train --data_dir=out --model_config=student.json --output_dir=base {brief}")
        make(f"train --data_dir=mrpc --init_checkpoint=base --output_dir=run {brief}")
        make("prepare_classification --train_file=train.csv --tokenizer=out --output_dir=rows")
        make(f"train --data_dir=rows --init_checkpoint=base --output_dir=of_rows {brief}")
        copies = {
            **dict.fromkeys(MODELS, "base/model"),
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "of_rows/model",
            "vocab": "out/tokenizer",
            "tuned": "run",
            "hindi_build": "january",
            "english_build": "out",
        }
        for name, source in copies.items():
            shutil.copytree(source, name)
        os.mkdir("old")
        shutil.copy(next((home / "february").glob("*.tfrecord")), "old/a.tfrecord")
        (home / "old" / "a_meta_data").write_text('{"train_data_size": 1, "max_seq_length": 512}')
    return home


def runnable(page):
    own = (words for words in commands_in(page) if words[0] in all_commands())
    here = (words for words in own if not ELSEWHERE.search(" ".join(words)))
    return [[name, *with_recipes_as_flags(arguments)] for name, *arguments in here]


def commands_of_recipe(recipe):
    for step in RECIPES[recipe].split():
        path = f"examples/recipes/{recipe}/{step}.yaml"
        name = (ROOT / path).read_text().partition("\n")[0].removeprefix("# shardmill ")
        yield [name, *with_recipes_as_flags([f"--config={path}"])]


@pytest.fixture
def run_in_order(belongings, run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(belongings, tmp_path / "home"))

    def run_in_order(commands):
        made = set()
        for name, *arguments in commands:
            outputs = {a.partition("=")[2] for a in arguments if a.startswith("--output_dir=")}
            for folder in outputs - made:
                shutil.rmtree(folder, ignore_errors=True)
            made |= outputs
            outcome = run(*shortened(name, arguments))
            assert outcome.status == 0, (name, arguments, outcome.err)

    return run_in_order


@slow
@pytest.mark.parametrize("page", list(filter(runnable, GUIDES)), ids=name_of)
def test_the_commands_run(page, run_in_order):
    run_in_order(runnable(page))


@slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_config_files_of_a_recipe_run(recipe, run_in_order):
    run_in_order(commands_of_recipe(recipe))


@slow
@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_a_tutorial_makes_its_own_inputs(page, belongings, run, tmp_path, monkeypatch):
    """The folder holds only the repository's examples, and stand-ins for the models."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("google", "distilbert", "student.json"):
        os.symlink(belongings / name, name)
    for line in shell_lines(page):
        if INSTALLS_OR_SERVES.match(line):
            continue
        if line.startswith("shardmill "):
            _, name, *arguments = shlex.split(line)
            outcome = run(*shortened(name, arguments))
            assert outcome.status == 0, (line, outcome.err)
        else:
            subprocess.run(line, shell=True, check=True)
    for example in blocks(page, "py"):
        exec(example, {})
