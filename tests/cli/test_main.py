import subprocess
import sys

import pytest

from shardmill import PretrainingConfig, ShardmillError
from shardmill.cli.commands import all_commands
from shardmill.cli.flags import parse

REQUIRED = ["--input_file=a.txt", "--tokenizer=v.txt", "--output_dir=out"]


def parsed(*arguments):
    return parse(all_commands()["prepare_pretraining"], list(arguments))


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from shardmill.cli.main import main; main(['--help']);"
        "main(['prepare_pretraining', '--help']);"
        "assert not {'apache_beam', 'tensorflow', 'numba'} & set(sys.modules)"
    )
    assert "Usage" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize("command", all_commands().values(), ids=all_commands())
def test_help_shows_the_flags_and_an_example_that_parses(run, command):
    outcome = run(command.name, "--help")
    assert all(f"--{setting.name}=" in outcome.out for setting in command.settings())
    assert command.example in outcome.out
    assert isinstance(parse(command, command.example.split())[0], command.config)


def test_the_contracts_defaults():
    config, options = parsed(*REQUIRED)
    assert (config.objective, config.dupe_factor, config.ngram) == ("sop", 10, 3)
    assert (config.max_seq_length, config.predictions, config.do_whole_word_mask) == (512, 77, True)
    assert (config.dev_fraction, config.max_bad_fraction, options.num_workers) == (0, 0.01, None)


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        (["--objective=NSP"], "objective", "nsp"),
        (["--ngram", "2"], "ngram", 2),
        (["--random_seed", "-2"], "random_seed", -2),
        (["--nodo_whole_word_mask"], "do_whole_word_mask", False),
        (["--do_lower_case=False"], "do_lower_case", False),
        (["--do_lower_case", "false"], "do_lower_case", False),
        (["--overwrite"], "overwrite", True),
    ],
)
def test_ways_to_write_a_flag(arguments, name, value):
    assert getattr(parsed(*REQUIRED, *arguments)[0], name) == value


@pytest.mark.parametrize("alias", ["vocab_file", "spm_model_file"])
def test_the_tokenizers_other_names(alias):
    assert parsed("--input_file=a", "--output_dir=b", f"--{alias}=v")[0].tokenizer == "v"


def test_beams_flags_are_passed_on_and_ours_come_first():
    _, options = parsed("--job_name", "x", *REQUIRED, "--num_workers=3", "--experiments=y")
    assert (options.num_workers, options.beam_args) == (3, ("--job_name", "x", "--experiments=y"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dupe_facter=2"], "no flag --dupe_facter. Did you mean --dupe_factor?"),
        (["--dynamic"], "no flag --dynamic. Did you mean --masking=dynamic?"),
        (["--length_buckets"], "no flag --length_buckets. It belongs to train"),
        (["--job=x"], "no flag --job."),
        (["--direct_num_workers=many"], "--direct_num_workers: invalid int"),
        (["--dupe_factor=many"], "--dupe_factor is 'many', but it must be a whole number."),
        (["--dupe_factor=0"], "must be at least 1"),
        (["--masked_lm_prob=15"], "must be at most 1"),
        (["--masked_lm_prob=nan"], "must be at least 0"),
        (["--objective=pos"], "one of sop, nsp, mlm"),
        (["--dedup", "--pack"], "--dedup needs a value. Write --dedup="),
        (["--overwrite=maybe"], "true or false"),
        (["--max_predictions_per_seq=600"], "only --max_seq_length=512"),
        (["--vocab_file=other.txt"], "another name for --tokenizer"),
        (["--output_dir="], "--output_dir is empty"),
        (["--ngram"], "Missing value for flag --ngram"),
        (["b.txt"], "'b.txt' belongs to no flag"),
        ([], "No file matches 'a.txt'"),
    ],
)
def test_a_mistake_gives_one_message(run, arguments, message):
    assert message in run("prepare_pretraining", *REQUIRED, *arguments).error


def test_another_commands_flag_leads_to_its_counterpart(run):
    assert "It has --len_passage instead." in run("prepare_headlines", max_seq_length=9).error


def test_a_missing_flag_a_wrong_command_and_a_wrong_runner(run, letters, tmp_path):
    assert "needs --output_dir and --tokenizer" in run("prepare_pretraining", input_file="a").error
    assert "Did you mean prepare_pretraining?" in run("prepare-pretraining").error
    flags = {"input_file": letters, "tokenizer": letters, "output_dir": tmp_path}
    assert (
        "--runner=Steam cannot be used" in run("prepare_pretraining", runner="Steam", **flags).error
    )


def test_control_characters_in_a_message_are_escaped(run, letters, tmp_path):
    (tmp_path / "a\x1b[2J.txt").write_bytes(b"\x1f\x8b")
    flags = {"input_file": tmp_path, "tokenizer": letters, "output_dir": tmp_path / "out"}
    assert r"a\x1b[2J.txt is a damaged" in run("prepare_pretraining", **flags).error


def test_python_callers_get_the_same_checks():
    with pytest.raises(ShardmillError, match="--dupe_factor is True, but it must be a whole"):
        PretrainingConfig(input_file="a", tokenizer="b", output_dir="c", dupe_factor=True)
