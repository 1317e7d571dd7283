"""What the trainer needs from a framework."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

from numpy.typing import NDArray

from shardmill.data.loader import ArrayBatch
from shardmill.errors import MachineError, ShardmillError, counted
from shardmill.training.task_model import Features
from shardmill.training.train_step import TrainStep

NOT_FINITE = "The model's outputs are not finite. Try --precision=float32."
PEER_LOST = "Another worker stopped, or cannot be reached. Run the same command again on all."

Update = tuple[Any, int, float]
"""A batch on the devices, the number of updates before it, and the learning rate."""
RunUpdates = Callable[[Iterable[Update]], NDArray[Any]]
"""Makes some updates, and returns a row with the report of each."""
RunModel = Callable[[ArrayBatch], ArrayBatch]


class Runtime(Protocol):
    """The part of an `Engine` that inference needs."""

    @property
    def replicas(self) -> int: ...

    def trimmed_length(self, longest: int, length: int) -> int: ...

    def compile_model(
        self,
        compute: Callable[[Features], Features],
        weights: Sequence[Any],
        trimmed: Collection[str],
    ) -> RunModel: ...


@dataclasses.dataclass(kw_only=True)
class Engine(abc.ABC):
    """A framework, and the devices on which it runs a model.

    There are `replicas` devices of one `kind`: CPU, GPU or TPU. `model` is their product name. They
    are shared evenly among `workers` processes, of which this one is number `worker`.
    """

    title: ClassVar[str]
    kind: str
    model: str
    replicas: int
    workers: int = 1
    worker: int = 0

    @property
    def chief(self) -> bool:
        """Whether this worker is the one that writes files."""
        return self.worker == 0

    def describe(self) -> str:
        if self.replicas == 1 and self.kind == "CPU":
            return f"the CPU, since {self.title} sees no GPU"
        spread = f" on {self.workers} workers" if self.workers > 1 else ""
        model = f" ({self.model})" if self.kind != "CPU" else ""
        return f"{counted(self.replicas, f'{self.kind} replica')}{spread}{model}, with {self.title}"

    def trimmed_length(self, longest: int, length: int) -> int:
        """Rounds the length of a batch's `longest` example up, to at most the full `length`."""
        width = self.length_step(length)
        return min(length, -(-max(1, longest) // width) * width)

    def length_step(self, length: int) -> int:
        """Batches are cut to multiples of this. Each length is compiled, so there are few."""
        return 32 * -(-length // 128)

    @abc.abstractmethod
    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Variables are made and first filled inside this."""

    @abc.abstractmethod
    def put(self, batch: ArrayBatch) -> Any:
        """Puts this worker's rows of a training batch on its devices. Any thread may call it."""

    @abc.abstractmethod
    def fetch(self, variables: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Copies variables to the host. Every worker must call it together."""

    @abc.abstractmethod
    def compile_updates(self, step: TrainStep, trimmed: Collection[str]) -> RunUpdates:
        """`trimmed` names the features whose width varies."""

    @abc.abstractmethod
    def compile_model(
        self,
        compute: Callable[[Features], Features],
        weights: Sequence[Any],
        trimmed: Collection[str],
    ) -> RunModel:
        """Returns a function that takes a whole batch on every worker, and gives all outputs."""

    @abc.abstractmethod
    def all_mean(self, *values: float) -> list[float]:
        """Waits for every worker, and returns the means of their values."""

    @abc.abstractmethod
    def explain(self, error: Exception) -> str | None:
        """Returns "memory" or "peer" for an error of the framework that is no bug."""

    @contextlib.contextmanager
    def explaining_failures(self, to_save_memory: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = "memory" if isinstance(error, MemoryError) else self.explain(error)
            if cause == "memory":
                raise MachineError(f"The device ran out of memory. {to_save_memory}") from error
            if cause == "peer":
                said = str(error).strip().partition("\n")[0]
                raise MachineError(f"{PEER_LOST} {self.title} says: {said}") from error
            raise


def too_late(framework: str, wish: str) -> ShardmillError:
    return ShardmillError(
        f"{framework} has already started in this process, so it cannot {wish}. Call shardmill "
        f"before any other use of {framework}."
    )


def require_enough(wanted: int, found: int, kind: str) -> None:
    if wanted > found:
        raise ShardmillError(
            f"--num_replicas is {wanted}, but there are {found} {kind}s. Lower it."
        )
