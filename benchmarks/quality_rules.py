"""`python -m benchmarks.quality_rules --data=FOLDER`: the quality presets beside datatrove's."""

import argparse
import functools
import statistics
import time
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline import filters

from benchmarks.measuring import machine
from shardmill.config.quality import PRESETS, Thresholds
from shardmill.curation.quality import apply_quality
from shardmill.tokenization.batches import Texts
from tests.curation import samples

STEPS = (
    filters.GopherRepetitionFilter(),
    filters.GopherQualityFilter(),
    filters.C4QualityFilter(),
    filters.FineWebQualityFilter(),
)


def seconds_of(work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def run_datatrove(texts: list[str]) -> None:
    for text in texts:
        document = Document(text, id="")
        all(step.filter(document) is True for step in STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has crawl/ and corpus/")
    data = parser.parse_args().data
    pages = samples.crawl_pages(data)
    sets = {
        "crawl, all languages": [text for _, text in pages],
        "crawl, English": [text for language, text in pages if language == "eng"],
        "WikiExtractor": samples.wiki_articles(data),
    }
    print(machine())
    print(f"\n| MB per CPU-second | {' | '.join(PRESETS)} | all three | datatrove | ratio |")
    print(f"|---|{'--:|' * 6}")
    for name, texts in sets.items():
        batch, languages, rates = Texts.of(texts), [""] * len(texts), []
        size = len(batch.data) / 1e6
        for presets in (*([one] for one in PRESETS), PRESETS):
            ours = functools.partial(apply_quality, batch, presets, Thresholds(), languages)
            rates.append(size / statistics.median(seconds_of(ours) for _ in range(21)))
        # The better of two runs leaves out the time that spaCy takes to load.
        theirs = size / min(seconds_of(functools.partial(run_datatrove, texts)) for _ in range(2))
        cells = " | ".join(f"{rate:.0f}" for rate in rates)
        print(f"| {name} | {cells} | {theirs:.2f} | {rates[-1] / theirs:.0f} |")


if __name__ == "__main__":
    main()
