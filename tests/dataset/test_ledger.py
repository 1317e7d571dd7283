import io
import time

import pytest
from rich.console import Console

from shardmill.builds import progress
from shardmill.builds.ledger import Ledger, Stage
from shardmill.builds.tally import InputIssue, Tally
from shardmill.dataset.folder import ISSUES_PER_REASON, DatasetFolder

STAGE = Stage("stage", "Working", "examples")


def opened(folder, fingerprint):
    ledger = Ledger(folder, fingerprint)
    ledger.open()
    return ledger


def work(attempt):
    with attempt.publishing("result") as output:
        output.write(b"123456789")
    attempt.amount = 1000
    return {"at": time.monotonic_ns()}


def test_a_unit_runs_again_only_if_its_receipt_or_output_does_not_hold(tmp_path):
    folder = DatasetFolder(str(tmp_path))
    first = opened(folder, "one").once(STAGE, 0, work)
    assert first.outputs == {"result": {"bytes": 9, "crc32c": "e3069283"}}
    assert opened(folder, "one").once(STAGE, 0, work) == first
    (tmp_path / "result").write_bytes(b"1234")
    second = opened(folder, "one").once(STAGE, 0, work)
    assert second.result != first.result
    assert opened(folder, "two").once(STAGE, 0, work).result != second.result


def test_notes_are_capped_while_counts_stay_exact():
    tallies = [Tally(), Tally(), Tally()]
    for line in range(3 * 70):
        tallies[line // 70].dropped.add(InputIssue("bad", "file", line))
    total = Tally.sum(Tally.from_json(tally.to_json()) for tally in tallies)
    assert total.dropped.counts == {"bad": 210}
    assert [note.line for note in total.dropped.notes] == list(range(ISSUES_PER_REASON))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_rate_and_the_time_left(terminal, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_PLAIN_LINE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    ledger, screen = opened(DatasetFolder(str(tmp_path)), "one"), io.StringIO()
    with progress.showing_progress(
        [progress.StageProgress(ledger, STAGE)], Console(file=screen, force_terminal=terminal)
    ):
        ledger.announce(STAGE, 2)
        ledger.once(STAGE, 0, work)
        for _ in range(600):
            if "examples/s" in screen.getvalue():
                break
            time.sleep(0.05)
        ledger.once(STAGE, 1, work)
    shown = screen.getvalue()
    assert all(text in shown for text in ("Working", "50%", "examples/s", " left", "100%", "took"))
    assert ("\x1b[" in shown, "━" in shown) == (terminal, terminal)
