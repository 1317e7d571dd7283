"""The settings of `prepare_corpus`."""

import dataclasses

from shardmill.config.hold_out import FractionsConfig
from shardmill.config.prepare import OutputConfig
from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import Config, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class CacheConfig(Config):
    cache_dir: str | None = setting(
        None,
        help="Folder in which to keep cleaned and tokenized text, so that a later build does only "
        "the work that is new. It changes no byte of the dataset.",
        recorded=False,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusConfig(FractionsConfig, ReadingConfig, OutputConfig, CacheConfig):
    """Turns raw dumps and other corpora into clean text, as Parquet or JSON Lines."""

    output_format: str = setting(
        "parquet", help="Format of the shards.", choices=("parquet", "jsonl")
    )
    num_shards: int | None = setting(
        None,
        help="Number of files for the training split. By default it depends on its size.",
        minimum=1,
        maximum=99999,
    )
    compression: str = setting(
        "none",
        help="Compression of the shards. With none, Parquet still uses zstd inside.",
        choices=("none", "gzip"),
    )

    random_seed: int = setting(
        12345, help="Seed of the choice of dev and test documents.", recorded_if_given=True
    )

    @property
    def splits(self) -> list[str]:
        return ["train", *self.held_out()]

    @property
    def is_jsonl(self) -> bool:
        return self.output_format == "jsonl"

    @property
    def keeps_funnel(self) -> bool:
        return True

    def warnings(self) -> list[str]:
        unused = {"A source's weight": self.weights(), "--split_sentences": self.split_sentences}
        return super().warnings() + [
            f"{name} has no effect on prepare_corpus, which writes each document once, and whole."
            for name, is_given in unused.items()
            if is_given
        ]
