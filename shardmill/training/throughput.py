"""Measures how fast a run trains, and how well it uses its devices."""

import dataclasses
from collections.abc import Iterator, Mapping


@dataclasses.dataclass
class Throughput:
    """Adds up the time spent on updates. Evaluations and checkpoints are not in it.

    `peak_flops` is that of all devices together, if it is known. The counts are one worker's.
    """

    peak_flops: float | None
    workers: int
    seconds: float = 0.0
    waiting_seconds: float = 0.0
    tokens: int = 0
    flops: float = 0.0

    def take(self) -> dict[str, float]:
        """Returns the rates since the last call."""
        if not self.seconds:
            return {}
        flops = self.workers * self.flops / self.seconds
        rates = {
            "tokens_per_second": self.workers * self.tokens / self.seconds,
            "model_flops_per_second": flops,
            **({"model_flops_utilization": flops / self.peak_flops} if self.peak_flops else {}),
            "input_wait_share": self.waiting_seconds / self.seconds,
        }
        self.seconds = self.waiting_seconds = self.flops = self.tokens = 0
        return {name: float(f"{rate:.4g}") for name, rate in rates.items()}


def describe_rates(rates: Mapping[str, float]) -> Iterator[str]:
    if rates:
        yield f"{rates['tokens_per_second']:,.0f} tokens/s"
        if "model_flops_utilization" in rates:
            yield f"MFU {rates['model_flops_utilization']:.1%}"
        yield f"input wait {rates['input_wait_share']:.0%}"
