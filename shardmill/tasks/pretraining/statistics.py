"""The statistics and warnings in a pretraining manifest, overall and for each source."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.builds.manifest import UNKNOWN_RATE_LIMIT, TaskMetadata
from shardmill.builds.tally import Tally
from shardmill.dataset.manifest import MASKING_KEYS, RECORD_LAYOUTS
from shardmill.pipelines.read.documents import doubtful_warning
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.reading import language_for
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.examples import source_count
from shardmill.tasks.pretraining.mix import Mix
from shardmill.tasks.pretraining.sources import SourceStats, TokenizedCorpus
from shardmill.tasks.pretraining.tokenizing import FEW_TOKENS

NOT_SAMPLED = "not_sampled"
_TOLERATED_SHARE, _TOLERATED_LOSS = 0.01, 0.1
_MANY_SHORT, _ENOUGH_DOCUMENTS = 0.25, 4
_MANY_PASSES = 40  # ALBERT's dupe_factor


def not_sampled(sources: Sequence[SourceStats], written: Tally) -> list[int]:
    """Counts each source's documents that no pass reached."""
    return [
        source.documents - written.counts[source_count("documents", number)]
        for number, source in enumerate(sources)
    ]


def describe(
    config: PretrainingConfig,
    corpus: TokenizedCorpus,
    mixes: Mapping[str, Mix],
    tallies: Mapping[str, Tally],
) -> TaskMetadata:
    sources = corpus.sources
    header = {
        "task": "pretraining",
        "task_type": "albert_pretraining",
        "objective": config.objective,
        **({} if config.causal else {"max_predictions_per_seq": config.predictions}),
        "sources": [source.name for source in sources["train"]],
        "record_layout": RECORD_LAYOUTS[config.dynamic, config.packed],
        **corpus.header,
    }
    if config.dynamic:
        header["masking"] = {name: getattr(config, name) for name in MASKING_KEYS}
    stats: dict[str, dict[str, Any]] = {}
    for split, tally in tallies.items():
        pairs = zip(sources[split], mixes[split].passes, strict=True)
        read = sum(passes * source.tokens for source, passes in pairs)
        stats[split] = {"passes": _rounded(read / tally.counts["input_tokens"])}
        stats[split] |= _example_stats(config, tally)
        stats[split]["sources"] = dict(_by_source(config, sources[split], mixes[split], tally))
    warnings = [*config.warnings(), *_text_warnings(config, tallies["train"]), *corpus.warnings]
    warnings += dict.fromkeys(
        warning for source in sources["train"] for warning in _file_warnings(config, source)
    )
    if mixes["train"].limited:
        warnings.append(
            f"--max_epochs={config.max_epochs:g} allows only {tallies['train'].counts['tokens']:,} "
            "tokens, fewer than were asked for. Raise it, or give more text."
        )
    if len(sources["train"]) > 1:
        warnings += _source_warnings(
            config, {split: own["sources"] for split, own in stats.items()}
        )
    return TaskMetadata(header, stats, warnings)


def _example_stats(config: PretrainingConfig, tally: Tally) -> Iterator[tuple[str, Any]]:
    """Yields the examples' statistics, except for masks and labels that the trainer will draw."""
    examples, negatives = tally.counts["pairs"], tally.counts["negatives"]
    if config.packed:
        yield "packed_examples", examples
        yield "truncation_rate", tally.rate("truncated_examples", "pairs")
    if config.dynamic and config.has_pairs:
        cut = tally.counts["truncated_tokens"]
        yield "truncated_token_rate", round(cut / max(1, tally.counts["input_tokens"]), 6)
    if not config.makes_one_pass:
        yield "masked_tokens", tally.counts["masked_tokens"]
        yield "mask_rate", tally.rate("masked_tokens", "tokens")
    if config.objective == "nsp" or (config.objective == "sop" and not config.dynamic):
        yield "label_counts", {"0": examples - negatives, "1": negatives}


def _by_source(
    config: PretrainingConfig, sources: Sequence[SourceStats], mix: Mix, written: Tally
) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, (source, left) in enumerate(
        zip(sources, not_sampled(sources, written), strict=True)
    ):
        dropped = {**source.tally.dropped.counts, **({NOT_SAMPLED: left} if left else {})}
        entry = {
            "formats": sorted(source.formats),
            "sentences_split_as": _sentence_language(source.name, config)
            if source.split_sentences
            else None,
            "documents": source.tally.counts["inputs_read"],
            "documents_used": source.documents - left,
            "dropped": dict(sorted(dropped.items())),
            "tokens_available": source.tokens,
            "tokens": written.counts[source_count("tokens", number)],
            "examples": written.counts[source_count("examples", number)],
            "passes": _rounded(mix.passes[number]),
            "target_share": round(mix.shares[number], 6),
            "achieved_share": written.rate(source_count("tokens", number), "tokens"),
            "unknown_rate": source.tally.rate("unknown_tokens", "input_tokens"),
        }
        yield source.name, entry


def _sentence_language(source: str, config: PretrainingConfig) -> str:
    own = config.for_source(source)
    if own.identifies_language and not (own.language or own.split_by_language):
        return "each document's language"
    return language_for(source, config)


def _rounded(passes: float) -> float:
    rounded = float(f"{passes:.6g}")
    return int(rounded) if rounded.is_integer() else rounded


def _text_warnings(config: PretrainingConfig, train: Tally) -> Iterator[str]:
    rate = train.rate("masked_tokens", "tried_tokens")
    bare = train.rate("unmasked_examples", "tried_pairs")
    reachable = min(config.masked_lm_prob, config.predictions / config.max_seq_length)
    # The config already warns about this case.
    capped = config.pack and reachable < config.masked_lm_prob
    is_low = rate < 0.8 * reachable or (bare > 0.05 and not capped)
    if config.do_whole_word_mask and is_low and not config.causal:
        yield (
            f"{rate:.1%} of the tokens are masked, and {bare:.1%} of the examples have no mask, "
            "because whole words do not fit the budget. Pass --do_whole_word_mask=false, or use "
            "a tokenizer that spells this text in fewer pieces."
        )
    cut = train.counts["truncated_tokens"]
    if config.dynamic and cut > _TOLERATED_LOSS * (whole := cut + train.counts["tokens"]):
        yield (
            f"{cut / whole:.0%} of the tokens are cut from pairs that are too long, and no epoch "
            "will see them. --truncate_pairs=false loses none, and --masking=static cuts anew in "
            "each pass."
        )
    short = train.rate("short_documents", "inputs_used")
    if (
        short > _MANY_SHORT
        and train.counts["inputs_used"] >= _ENOUGH_DOCUMENTS
        and not config.causal
    ):
        yield (
            f"{short:.0%} of the documents have at most {FEW_TOKENS} tokens, and each gives an "
            "example as short. If they are headings, remove the blank lines after them, or check "
            "--input_format."
        )
    if config.has_pairs and train.counts["inputs_used"]:
        kept = train.counts["inputs_used"] + train.dropped.counts[NOT_SAMPLED]
        if (single := train.counts["single_sentences"] / kept) > 0.9:
            yield (
                f"{single:.0%} of the documents are one line, so their pairs are cut at a word. "
                "Pass --split_sentences, or put a sentence on each line and a blank line only "
                "between documents."
            )


def _file_warnings(config: PretrainingConfig, source: SourceStats) -> Iterator[str]:
    with_fields = {corpus_files.JSONL, corpus_files.WIKI_JSON, corpus_files.PARQUET}
    with_fields.update(corpus_files.CONVERTED)
    kinds = {
        corpus_files.SENTENCES if one == corpus_files.PARAGRAPHS else one for one in source.formats
    }
    if len(kinds) > 1 and not config.split_by_language:
        read = ", ".join(f"{file} as {format}" for format, file in sorted(source.formats.items()))
        yield (
            f"The files of one source were read in different ways: {read}. If one is no part of "
            "the corpus, leave it out with a narrower pattern."
        )
    if source.doubtful:
        yield doubtful_warning(source.doubtful)
    if config.text_field != "text" and len(config.sources()) == 1 and not kinds & with_fields:
        yield "--text_field had no effect, since no file has rows with fields."


def _source_warnings(
    config: PretrainingConfig, splits: Mapping[str, Mapping[str, Mapping[str, Any]]]
) -> Iterator[str]:
    for split, sources in splits.items():
        if empty := [name for name, source in sources.items() if not source["examples"]]:
            way = (
                f"Raise --{split}_fraction"
                if split != "train"
                else "Look at its drops and its files"
            )
            yield f"{split} has no examples from {', '.join(empty)}. {way}."
    for name, source in splits["train"].items():
        missed = abs(source["achieved_share"] - source["target_share"]) > _TOLERATED_SHARE
        if missed and (config.token_budget or config.sampling != "natural" or config.weights()):
            yield (
                f"{name} has {source['achieved_share']:.1%} of the tokens, not "
                f"{source['target_share']:.1%}. A mix needs more examples: raise --token_budget."
            )
        if source["unknown_rate"] > UNKNOWN_RATE_LIMIT:
            yield (
                f"{source['unknown_rate']:.1%} of the tokens of {name} are unknown to the "
                "tokenizer. Make one from all sources with `shardmill train_vocab`."
            )
        if config.sampling == "temperature" and source["passes"] > _MANY_PASSES > config.passes:
            yield (
                f"{name} is repeated {source['passes']:,.0f} times, so a model may learn it by "
                "heart. --max_epochs sets a limit."
            )
