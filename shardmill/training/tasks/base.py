"""What the loop needs from a task: a model, its losses, its scores and its predictions."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import tensorflow as tf
from numpy.typing import NDArray

from shardmill.config.inference import InferenceConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.tokenization.base import Tokenizer
from shardmill.training.model.encoder import EXAMPLE_LENGTHS, Encoder
from shardmill.training.model.layers import Tensor, named_weights, seed_for
from shardmill.training.model.spec import ModelSpec

Features = Mapping[str, Tensor]
Outputs = Mapping[str, NDArray[Any]]
"""Arrays with a row for each example."""


@dataclasses.dataclass(frozen=True)
class Goal:
    """The metric that decides which model is best."""

    metric: str
    higher: bool = True

    def prefers(self, new: float, old: float) -> bool:
        return new > old if self.higher else new < old


@dataclasses.dataclass(frozen=True)
class Sample:
    """A split's first `examples`, in the order that a `seed` gives, or else as written."""

    examples: int
    seed: int | None = None


@dataclasses.dataclass(frozen=True)
class Runner:
    """Runs a task's model over some examples.

    `outputs` yields their batches, and `features` the same batches' features instead. `outputs_of`
    runs the model on any number of examples.
    """

    outputs: Callable[[], Iterator[Outputs]]
    features: Callable[[], Iterator[Outputs]]
    outputs_of: Callable[[Outputs], Outputs]


class Objective(abc.ABC):
    """What a run minimizes: a sum of losses, each a mean over the whole batch."""

    @abc.abstractmethod
    def weights(self) -> dict[str, Any]:
        """Returns what can be trained."""

    @abc.abstractmethod
    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        """Returns each loss, added up over the examples. Dropout draws from `seed`."""

    @abc.abstractmethod
    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        """Returns how many terms each of those sums has."""

    def emphasis(self, name: str, done: Tensor) -> Tensor:
        """Returns a loss's factor in the sum, once so many updates are done."""
        return tf.constant(1.0)


class Task(Objective):
    """The public attributes that are layers make up the model, and name its weights."""

    encoded_features: tuple[str, ...] = ("input_ids", "input_mask", "segment_ids")
    """The features that the encoder reads."""
    token_features: tuple[str, ...] = encoded_features
    """The features that have a value for each token, and so can lose their padding."""
    other_features: ClassVar[tuple[str, ...]]
    decoding_features: ClassVar[tuple[str, ...]] = ()
    """The features that only scores and predictions need."""
    optional_features: ClassVar[tuple[str, ...]] = ()
    """The features that scores use if a dataset has them."""
    default_epochs: ClassVar[int | None] = 3
    own_flags: ClassVar[tuple[str, ...]] = ()
    """The flags that it takes, of those that not every task does."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.encoder = Encoder(spec.encoder)

    def weights(self) -> dict[str, Any]:
        return named_weights(self)

    def random_weights(self) -> dict[str, Any]:
        """Returns the weights whose kernels and embeddings are drawn at random when fresh."""
        return self.weights()

    def warm_start(self, fresh: Collection[str]) -> None:
        """Gives the parts that a checkpoint lacked a better start than chance, if there is one."""

    def lengths(self, features: Features) -> Tensor:
        """Returns how much of its `token_features` each example uses."""
        return tf.reduce_sum(features["input_mask"], axis=1)

    def infer(self, runner: Runner) -> Iterator[Outputs]:
        """Yields the outputs. A task whose examples depend on each other can take turns."""
        return runner.outputs()

    def configure(self, config: InferenceConfig) -> None:
        """Takes the settings of `evaluate` or `predict`."""

    def spec_after(self, spec: ModelSpec, scores: Mapping[str, Any]) -> ModelSpec:
        """Adds to a spec what a model's dev scores, if it has any, have settled."""
        return spec

    def sample(self, split: Split, most: int | None) -> Sample:
        """Chooses up to about `most` examples to score, the same each time."""
        return Sample(most, seed=0) if most and most < split.examples else Sample(split.examples)

    def encode(self, features: Features, seed: Tensor | None) -> Tensor:
        return self.encoder(self._encoded(features), seed=seed)

    def _encoded(self, features: Features) -> Features:
        names = (*self.encoded_features, EXAMPLE_LENGTHS)
        return {name: features[name] for name in names if name in features}

    def trimmed(self, features: Features, bucket: int | None) -> Features:
        """Cuts padding off, down to a multiple of `bucket` tokens."""
        if bucket is None:
            return features
        longest = tf.reduce_max(self.lengths(features))
        length = (longest + bucket - 1) // bucket * bucket
        cut = {
            name: rows[:, :length] for name, rows in features.items() if name in self.token_features
        }
        return {**features, **cut}

    def trimmed_to_train(self, features: Features, bucket: int | None) -> Features:
        """A loss has no shape to keep, so more than tokens may lose their padding for it."""
        return self.trimmed(features, bucket)

    @abc.abstractmethod
    def outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns what scores and predictions need, with a row for each example."""

    def raw_outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns the same for examples that were made from a caller's instances."""
        return self.outputs(features)

    @abc.abstractmethod
    def exported(self, features: Features) -> dict[str, Tensor]:
        """Returns a SavedModel's outputs, from the `encoded_features` alone."""

    @abc.abstractmethod
    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        """Returns the metrics, `loss` among them."""

    @abc.abstractmethod
    def goal(self, dataset: Dataset) -> Goal: ...

    def remarks_on_plan(self, dataset: Dataset, updates: int, batch_size: int) -> Iterator[str]:
        """Yields sentences that put the length of a run in proportion."""
        return iter(())


class Distillable(Task):
    """A task whose heads are apart from its encoder, so that a teacher can guide either."""

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return self.label_losses(self.all_logits(features, seed), features)

    def all_logits(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return self.logits(self.encode(features, seed_for(seed, 0)), features, seed)

    def states(self, features: Features, seed: Tensor | None) -> list[Tensor]:
        return self.encoder.states(self._encoded(features), seed)

    @abc.abstractmethod
    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        """Returns each head's logits."""

    @abc.abstractmethod
    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        """Returns the `loss_sums` of those logits."""

    @abc.abstractmethod
    def soft_loss(
        self, logits: Features, taught: Features, features: Features, temperature: float
    ) -> Tensor:
        """Returns a sum like the first of those, with a teacher's logits in place of labels."""


class Labelling(Task):
    """A task in which each example has a prediction of its own."""

    @abc.abstractmethod
    def predictions(self, outputs: Outputs, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
        """Yields a JSON object for each example."""
