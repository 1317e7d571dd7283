"""Runs the steps of `CountWords` one after another, for a job that is too small to start Beam."""

from collections.abc import Sequence

from shardmill.config.vocab import VocabConfig
from shardmill.files import InputFile
from shardmill.vocabulary.counting import SampleSummary, count_words, summarize
from shardmill.vocabulary.drawing import list_series, measure_slice, plan_draws
from shardmill.vocabulary.duplicates import duplicates_in, hash_slice, with_duplicates
from shardmill.vocabulary.sample import peek_file, pick_files, slice_sample
from shardmill.vocabulary.words import TrainingText


def count_in_process(
    inputs: Sequence[InputFile], config: VocabConfig, scratch: str
) -> tuple[TrainingText, SampleSummary]:
    picks = (pick for group in pick_files(inputs, config) for pick in group)
    peeked = [peek_file(pick, config, scratch) for pick in picks]
    slices = slice_sample(peeked, inputs, config)
    if slices and config.dedup != "none":
        found = duplicates_in(hash_slice(config, one, buckets=1)[0] for one in slices)
        slices = with_duplicates(slices, [found])
    measured = [measure_slice(one, config) for one in slices]
    totals = [own for own, _ in measured]
    whole, drawn = TrainingText(), []
    for series in list_series(totals, config):
        line_sizes = (measured[one.number][1] for one, _ in series.slices)
        for draw in plan_draws(series, line_sizes, config):
            text, own = count_words(draw, config)
            whole.words.update(text.words)
            whole.lines += text.lines
            drawn.append(own)
    return whole, summarize(peeked, totals, drawn, config)
