"""Notices a training loss that has collapsed and stayed so."""

import dataclasses
import statistics

WINDOW, _LASTING_WINDOWS = 50, 3
_VANISHED, _EXPLODED = 1e-3, 20


@dataclasses.dataclass
class LossMonitor:
    """Compares the mean of each `WINDOW` of updates with the first such mean, and the lowest."""

    recent: list[float] = dataclasses.field(default_factory=list)
    start: float | None = None
    exploded: bool = False
    first: float | None = None
    lowest: float | None = None
    high_windows: int = 0
    vanished_windows: int = 0

    def add(self, loss: float) -> str | None:
        """Returns a warning at the moment that the loss explodes, or a collapse has lasted."""
        self.start = self.start or loss
        if not self.exploded and loss > _EXPLODED * max(self.start, 0.5):
            self.exploded = True
            return (
                f"The loss has exploded from {self.start:.3g} to {loss:.3g}. Unless it comes back, "
                "start again with a lower --learning_rate."
            )
        self.recent.append(loss)
        if len(self.recent) < WINDOW:
            return None
        mean, noise = statistics.fmean(self.recent), statistics.stdev(self.recent) / WINDOW**0.5
        self.recent = []
        if self.first is None or self.lowest is None:
            self.first = self.lowest = mean
        self.lowest = min(self.lowest, mean)
        setback = mean - self.lowest > max(
            0.2 * max(self.lowest, self.first - self.lowest), 6 * noise
        )
        self.high_windows = self.high_windows + 1 if setback else 0
        self.vanished_windows = self.vanished_windows + 1 if mean < _VANISHED * self.first else 0
        lasted = f"for {WINDOW * _LASTING_WINDOWS} updates"
        if self.high_windows == _LASTING_WINDOWS:
            return (
                f"Training has collapsed: the loss was down to {self.lowest:.3g}, and has stayed "
                f"near {mean:.3g} {lasted}. Start again with a lower --learning_rate."
            )
        if self.vanished_windows == _LASTING_WINDOWS:
            return (
                f"The loss has collapsed to {mean:.1g} {lasted}: the model knows the training data "
                "by heart, or its inputs give the answers away. Look at the dev scores."
            )
        return None
