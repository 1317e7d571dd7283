"""`--config`, and the file with which each dataset can be built again."""

import dataclasses

import pytest

from shardmill import ShardmillError
from shardmill.cli import flags
from shardmill.cli.commands import all_commands
from shardmill.config.job_files import job_file_for
from tests import release
from tests.support import contents_of

YAML = """\
# A job
output-dir: out
Tokenizer: vocab
token_budget: 2e9
sampling_alpha: .5
pack: yes
keep_languages: [no, sv]
quality: gopher
dev_fraction:
num_workers: 3
job_name: mine
sources:
  no:
    input_file: ["a,b/*.gz", c]
    format: wet
    weight: 2
  wiki: {files: d, quality: none, unwrap: true}
"""
TOML = """\
output_dir = "out"
tokenizer = "vocab"
token_budget = 2_000_000_000
sampling_alpha = 0.5
pack = true
keep_languages = ["no", "sv"]
quality = "gopher"
num_workers = 3
job_name = "mine"
[[sources]]
name = "no"
input_file = ["a,b/*.gz", "c"]
input_format = "wet"
weight = 2
[[sources]]
name = "wiki"
input_file = "d"
quality = "none"
unwrap = true
"""


@pytest.fixture
def parse(tmp_path):
    def parse(content, *arguments, name="job.yaml", command="prepare_pretraining"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return flags.parse(all_commands()[command], [f"--config={tmp_path / name}", *arguments])

    return parse


def test_yaml_and_toml_give_the_same_settings_however_they_are_saved(parse):
    config, options = parsed = parse(YAML)
    assert config.sources() == {"no": ["a,b/*.gz", "c"], "wiki": ["d"]}
    assert (config.token_budget, config.pack, config.keep_languages) == (
        2 * 10**9,
        True,
        ("no", "sv"),
    )
    assert (config.weights(), config.for_source("no").input_format) == ({"no": 2}, "wet")
    assert (config.for_source("no").quality, config.for_source("wiki").quality) == (
        ("gopher",),
        None,
    )
    assert (options.num_workers, options.beam_args) == (3, ("--job_name=mine",))
    for codec in ("utf-8-sig", "utf-16"):
        assert parse(YAML.replace("\n", "\r\n").encode(codec)) == parsed
        assert parse(TOML.replace("\n", "\r\n").encode(codec), name="job.TOML") == parsed


def test_flags_overrule_the_file(parse):
    config, _ = parse(YAML, "--nopack", "--quality=c4", "--source_settings=no.weight=5")
    assert (config.pack, config.for_source("wiki").quality, config.weights()) == (
        False,
        ("c4",),
        {"no": 5},
    )
    assert parse(YAML, "--input_file=e")[0].sources() == {"default": "e"}
    moved, _ = parse(YAML, "--source=wiki=e")
    assert moved.sources().keys() == {"wiki"}
    assert (
        moved.for_source("wiki").quality
        == parse(YAML)[0].for_source("wiki").quality
        != moved.quality
    )
    assert parse("data_dir: a\nlimit: 2", "b", command="verify")[0].data_dir == "b"


def test_every_command_takes_its_settings_from_the_file_that_it_would_write(parse):
    for name, command in all_commands().items():
        given = flags.parse(command, command.example.replace("'", "").split())
        assert (
            parse(
                job_file_for(name, given[0]),
                *[f"--output_dir={d}" for d in [getattr(given[0], "output_dir", None)] if d],
                command=name,
            )
            == given
        )
    odd = dataclasses.replace(parse(YAML)[0], text_field=["null", "a: b", "#\n'\"é"], tokenizer="~")
    assert parse(job_file_for("prepare_pretraining", odd), "--output_dir=out")[0] == odd


def test_each_dataset_keeps_the_file_that_rebuilds_it(every_task, run, tmp_path):
    jobs = sorted(every_task[0].rglob("job.yaml"))
    assert len(jobs) == len(list(every_task[0].rglob("build.json"))) > 5
    for number, job in enumerate(jobs):
        command = job.read_text().partition("\ncommand: ")[2].split()[0]
        with release.with_its_warnings():
            assert run(command, config=job, output_dir=tmp_path / str(number)).status == 0
        assert contents_of(tmp_path / str(number)) == contents_of(job.parent)


def test_a_users_own_file_of_that_name_is_left_alone(clean, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "job.yaml").write_text("mine")
    for text in ("first", "second"):
        clean([text], output_dir=folder, overwrite=True)
        assert (folder / "job.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("pack: true\nmax_seq_lenght: 5", "line 2: .* Did you mean --max_seq_length"),
        ("\nmax_seq_length: long", "line 2: --max_seq_length is 'long', but it must be a whole"),
        ("pack: true\npack: false", "line 2: pack is repeated"),
        ("\nsource: {a: {files: b, weight: two}}", "line 2: In the source a, weight is 'two'"),
        ("source: {a: {files: b, unwarp: true}}", "its own unwarp. Did you mean unwrap"),
        ("pack: [true]", "line 1: pack takes one value"),
        ("input_file: *.txt", "line 1: this is not YAML .* needs quotes"),
        ("pack = true", "line 1: this is no list of settings"),
        ("command: train", "this file is for train"),
        ("sources:\n  a: {format: wet}", "line 1: The source a has no files"),
        ("a: " + "[" * 5000, "nested over 4 deep"),
        ("a: &a [*a]", "nested over 4 deep"),
        ("#" * (2**20 + 1), "over the limit of 1 MiB"),
    ],
    ids=range(13),
)
def test_a_mistake_is_named_with_its_line(parse, content, message):
    with pytest.raises(ShardmillError, match=message):
        parse(content)


def test_a_flag_turns_off_the_files_cleaning(parse):
    names = ("keep_languages", "decontaminate", "min_language_score", "min_document_chars")
    job = "keep_languages: hi\ndecontaminate: dev\nmin_language_score: 0.5\nmin_document_chars: 9"
    given = ("--input_file=a", "--output_dir=out", *(f"--{name}=none" for name in names))
    config, _ = parse(job, *given, command="prepare_corpus")
    assert [getattr(config, name) for name in names] == [None] * 4


def test_a_flag_for_the_length_of_a_run_overrules_the_other_one_in_the_file(parse):
    job = "data_dir: a\noutput_dir: b\nnum_train_epochs: 2\n"
    (config,) = parse(job, "--num_train_steps=8", "--model_config=bert-tiny", command="train")
    assert (config.num_train_steps, config.num_train_epochs) == (8, None)
