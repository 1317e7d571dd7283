"""In an object store, blocks reach their parts through a shuffle. The shards stay the same."""

import random

import numpy as np
import pytest

from shardmill.builds import shuffle
from shardmill.pipelines.read import slices as slicing
from shardmill.tasks.pretraining.block_schedule import BlockSchedule
from tests.support import contents_of, objects_in

SETTINGS = [
    {"masking": "dynamic", "dev_fraction": 0.1, "dedup": "exact"},
    {"objective": "nsp", "sampling": "temperature", "dupe_factor": 2},
]


@pytest.mark.parametrize("seed", range(40))
def test_every_block_is_sent_to_every_part_that_loads_it(seed):
    rng = random.Random(seed)
    blocks, parts = rng.choice([1, 3, 40, 700]), rng.choice([1, 5, 64])
    sizes = rng.choice([None, np.array([rng.choice([1, 50, 9000]) for _ in range(blocks)])])
    schedule = BlockSchedule.plan(seed, blocks, rng.choice([0.3, 1, 2.5, 10]), parts, sizes)
    among, negatives = range(rng.randrange(parts), parts), seed % 2 == 0
    loaded = {
        (block, part)
        for part in among
        for block in schedule.slice_for(part, parts, negatives).loaded.tolist()
    }
    sent = set(zip(*schedule.readers_of(np.arange(blocks), among, parts, negatives), strict=True))
    assert loaded <= sent and len(sent - loaded) <= 8 * len(among) * negatives


@pytest.mark.parametrize("parts", [1, 64, 100, 101, 2500, 37_000, 400_000, 5_000_000])
def test_the_levels_narrow_to_single_parts_within_the_limit_on_reads(parts):
    widths = shuffle.widths_for(parts, shuffle.levels_for(parts))
    fan_outs = np.ceil(np.divide([parts, *widths[:-1]], widths))
    assert widths[-1] == 1 and fan_outs.sum() <= shuffle.MAX_READS + len(widths)


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
@pytest.mark.parametrize("settings", SETTINGS, ids=["dynamic", "static"])
def test_three_levels_give_the_shards_of_a_local_build(
    bucket, settings, run, corpus, tmp_path, monkeypatch
):
    monkeypatch.setattr("shardmill.tasks.pretraining.plan.count_parts", lambda *_: 11)
    monkeypatch.setattr("shardmill.tasks.pretraining.pipeline.levels_for", lambda _: 3)
    monkeypatch.setattr(shuffle, "levels_for", lambda _: 3)
    monkeypatch.setattr(shuffle, "UNIT_BYTES", 60_000)
    monkeypatch.setattr(slicing, "slice_bytes_for", lambda _: 1 << 18)
    monkeypatch.setattr(slicing, "joined_bytes_for", lambda _, is_remote: is_remote << 19)
    texts = [
        f"{text} {n}"
        for n in range(1 + 900_000 // corpus.path.stat().st_size)
        for text in corpus.texts
    ]
    (tmp_path / "large.txt").write_text("\n\n".join(texts))
    (tmp_path / "small.txt").write_text("\n\n".join(text[::-1] for text in corpus.texts[:3]))
    sources = [f"--source={name}={tmp_path}/{name}.txt" for name in ("large", "small")]
    for folder in (tmp_path / "local", bucket[0]):
        flags = {"tokenizer": corpus.vocab, "max_seq_length": 64, "output_dir": folder}
        assert "Error" not in (
            said := run("prepare_pretraining", *sources, **flags, **settings).err
        )
    assert "Shuffling, level 3: 100%" in said
    assert objects_in(bucket[0]) == contents_of(tmp_path / "local")
