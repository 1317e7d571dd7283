import numpy as np
import pytest

from shardmill.builds import sorted_runs
from shardmill.builds.ledger import Attempt
from shardmill.builds.sorted_runs import KeyRange, RunWriter, SortedRuns
from shardmill.dataset.folder import DatasetFolder

RECORD = np.dtype([("key", "<u8"), ("number", "<i4")])


@pytest.mark.parametrize("ranges", [1, 8, 2**14])
def test_each_range_gets_its_records_in_order_before_and_after_regrouping(
    tmp_path, monkeypatch, ranges
):
    monkeypatch.setattr("shardmill.builds.sorted_runs.RUN_BYTES", 600)
    monkeypatch.setattr("shardmill.builds.sorted_runs._MAX_RUNS_READ", 8)
    monkeypatch.setattr("shardmill.builds.sorted_runs.SMALL_RUN_BYTES", 400)
    rng, folder = np.random.default_rng(0), DatasetFolder(str(tmp_path))
    records = np.zeros(2000, RECORD)
    keys = np.append(rng.integers(0, 2**64, 300, np.uint64), np.array([0, 2**64 - 1], np.uint64))
    records["key"], records["number"] = rng.choice(keys, len(records)), np.arange(len(records))
    writer = RunWriter(Attempt(folder, 0), "first")
    for some in np.split(records, 80):
        writer.add(some)
    written = SortedRuns(folder, RECORD, writer.finish())
    units = enumerate(written.regroupings())
    again = [run for n, unit in units for run in written.regroup(Attempt(folder, n), "next", *unit)]
    assert len(written.runs) == 40 and all(run.bits for run in again)

    filled = {key >> 64 - KeyRange.split(ranges)[0].bits for key in keys.tolist()}
    for part in [part for part in KeyRange.split(ranges) if part.prefix in filled][::-1][:20]:
        wanted = records[(records["key"] >= part.first) & (records["key"] <= part.last)]
        for stored in (written, SortedRuns(folder, RECORD, again)):
            found = np.concatenate(list(sorted_runs.batched(stored.read(part.first, part.last))))
            assert np.array_equal(found[np.argsort(found["key"], kind="stable")], np.sort(wanted))
