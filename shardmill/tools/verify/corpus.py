"""Checks the shards of a clean corpus against its manifest."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.config.tools import VerifyConfig
from shardmill.dataset.corpus import Corpus
from shardmill.dataset.folder import MANIFEST, SHARDED_NAME, checksum_of
from shardmill.readers import text_files
from shardmill.readers.tabular.parquet_rows import reading_parquet
from shardmill.tools.verify.shard import Problem
from shardmill.tools.verify.threads import map_files


def check_corpus(corpus: Corpus, config: VerifyConfig, title: str) -> tuple[int, list[Problem]]:
    """Returns the number of documents in the sound shards, and the problems."""

    def check(shard: Mapping[str, Any]) -> tuple[int, Problem | None]:
        name, path = shard["file"], files.join(corpus.root, shard["file"])
        if (size := files.size(path)) is None:
            return 0, Problem(name, "it is missing")
        if (size, checksum_of(path)) != (shard["bytes"], shard["crc32c"]):
            return 0, Problem(name, f"its size or checksum is not the one in {MANIFEST}")
        rows = shard["examples"] if config.checksums_only else _count_rows(path)
        wrong = Problem(MANIFEST, f"it gives {name} {shard['examples']:,} documents, not {rows:,}")
        return rows, wrong if rows != shard["examples"] else None

    shards = corpus.shards
    found = list(map_files(title, check, shards, [shard["bytes"] for shard in shards], config))
    problems = [problem for _, problem in found if problem]
    return sum(rows for rows, _ in found), [*problems, *_strays(corpus)]


def _count_rows(path: str) -> int:
    (file,) = files.describe([path])
    if path.endswith(".parquet"):
        with reading_parquet(file) as parquet:
            return int(parquet.metadata.num_rows)
    with text_files.unpacking(file, whole=True) as stream:
        return sum(block.count(b"\n") for block in text_files.blocks_of(stream))


def _strays(corpus: Corpus) -> Iterator[Problem]:
    listed = {shard["file"] for shard in corpus.shards}
    for name in files.list_folder(corpus.root):
        if SHARDED_NAME.fullmatch(name) and name not in listed:
            yield Problem(name, f"it is a stray: {MANIFEST} does not list it")
