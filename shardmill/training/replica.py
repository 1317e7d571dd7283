"""What an engine does for the code that runs on each device."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from keras import ops

from shardmill.models.kernels import Tensor
from shardmill.training.task_model import Features

DROPOUT_SEED = "dropout_seed"


class Replica(Protocol):
    @property
    def count(self) -> int:
        """The number of devices."""

    def index(self) -> Tensor:
        """Returns this device's place among them."""

    def all_sum(self, tensors: list[Tensor]) -> list[Tensor]:
        """Adds each tensor up over all devices."""

    def all_gather(self, rows: Tensor) -> Tensor:
        """Returns the rows of all devices, in their order."""

    def gradients(
        self, loss: Callable[[], tuple[Tensor, Tensor]], weights: Sequence[Any]
    ) -> list[Tensor]:
        """Returns the function's second result, and then the gradients of its first."""

    def value_and_gradient(
        self, function: Callable[[Tensor], Tensor], at: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Does the same for a function of one tensor, which reads no weight."""

    def forward(self, function: Callable[[], Tensor]) -> Tensor:
        """Runs a function that reads the weights, and needs no gradient."""

    def repeat(
        self, count: int, body: Callable[[Tensor, list[Tensor]], list[Tensor]], start: list[Tensor]
    ) -> list[Tensor]:
        """Runs a loop, strictly one turn after another."""


def micro_batches(share: Features, count: int) -> Callable[[Tensor], Features]:
    """Returns a function that gives one of `count` equal parts of a device's share."""
    size = share[DROPOUT_SEED].shape[0] // count
    parts = {n: ops.reshape(rows, (count, size, *ops.shape(rows)[1:])) for n, rows in share.items()}
    return lambda number: {name: rows[number] for name, rows in parts.items()}
