"""What the loop needs from a task: a model, its losses, its scores and its predictions."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from keras import ops
from numpy.typing import NDArray

from shardmill.config.inference import InferenceConfig
from shardmill.config.settings import Config, Names
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.evaluation.scores import Scores, is_lower_better
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import fold_in
from shardmill.models.encoder import EXAMPLE_LENGTHS
from shardmill.models.families import family_named
from shardmill.models.kernels import Tensor
from shardmill.models.layers import named_weights
from shardmill.models.spec import ModelSpec

Features = Mapping[str, Tensor]
Outputs = Mapping[str, NDArray[Any]]
"""Arrays with a row for each example."""

MASKED_LM_LOGITS, EMBEDDING = "pieces", "embedding"
"""The names that distillation expects of a pretraining model's logits, and of an embedding."""


@dataclasses.dataclass(frozen=True)
class BestMetric:
    """The metric that decides which model is best."""

    metric: str
    higher: bool = True

    @classmethod
    def named(cls, metric: str) -> "BestMetric":
        return cls(metric, not is_lower_better(metric))

    def prefers(self, new: float, old: float) -> bool:
        return new > old if self.higher else new < old


@dataclasses.dataclass(frozen=True)
class OptimizerDefaults:
    """BERT's settings. The learning rate is for fine-tuning a base-sized model with AdamW."""

    learning_rate: float = 2e-5
    warmup_proportion: float = 0.1
    max_grad_norm: float = 1.0


@dataclasses.dataclass(frozen=True)
class EvalSubset:
    """A split's first `examples`, in the order that a `seed` gives, or else as written."""

    examples: int
    seed: int | None = None


class Objective(abc.ABC):
    """What a run minimizes: a sum of losses, each a mean over the whole batch."""

    stored_features: tuple[str, ...] = ()
    """The features that the losses read besides the task's own, such as a teacher's outputs."""

    @abc.abstractmethod
    def weights(self) -> dict[str, Any]:
        """Returns what can be trained."""

    @abc.abstractmethod
    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        """Returns each loss, added up over the examples. `seed` is for dropout."""

    @abc.abstractmethod
    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        """Returns how many terms each of those sums has."""

    @abc.abstractmethod
    def training_flops(self, batch: Outputs) -> float:
        """Returns the operations that an update on a batch needs, without any recomputation."""

    def fixed_weights(self) -> dict[str, Any]:
        """Returns any further weights that the losses read, such as a teacher's."""
        return {}

    def loss_coefficient(self, name: str, done: Tensor) -> Tensor:
        """Returns a loss's factor in the sum, once so many updates are done."""
        return 1.0


class ContrastiveObjective(Objective):
    """An example's loss depends on the embeddings of all others in the whole batch."""

    compared_features: tuple[str, ...] = ()
    """The features of the others that it also depends on."""

    @abc.abstractmethod
    def embed(self, features: Features, seed: Tensor | None) -> Tensor:
        """Returns a row for each example."""

    @abc.abstractmethod
    def contrastive_loss(self, embeddings: Tensor, compared: Features, rows: Tensor) -> Tensor:
        """Returns the sum of the losses of some `rows`, given the whole batch."""

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        """This is right only if `features` are the whole batch."""
        embeddings = self.embed(features, seed)
        rows = ops.arange(embeddings.shape[0], dtype="int32")
        return {"loss": self.contrastive_loss(embeddings, features, rows)}


class TaskModel(Objective):
    """The public attributes that are layers make up the model, and name its weights."""

    encoded_features: tuple[str, ...] = ("input_ids", "input_mask", "segment_ids")
    """The features that the encoder reads."""
    token_features: tuple[str, ...] = encoded_features
    """The features that have a value for each token, and so can lose their padding."""
    other_features: ClassVar[tuple[str, ...]] = ()
    """The features that the losses need besides those."""
    decoding_features: ClassVar[tuple[str, ...]] = ()
    """The features that only scores and predictions need."""
    optional_features: ClassVar[tuple[str, ...]] = ()
    """The features that scores use if a dataset has them."""
    token_outputs: ClassVar[tuple[str, ...]] = ()
    """The outputs that have a value for each token, and so get their padding back."""
    shown_features: ClassVar[tuple[str, ...]] = ()
    """The `token_features` that scores and predictions also get."""
    exported_axes: ClassVar[tuple[str, ...]] = ("batch", "length")
    """The axes of an exported model's inputs."""
    chooses_one_label: ClassVar[bool] = False
    """Whether its exported `logits` have a column for each label, of which the highest wins."""
    carried_modules: ClassVar[tuple[str, ...]] = ()
    """The modules of a checkpoint that the saved model keeps, even if the run has none of them."""
    default_epochs: ClassVar[int | None] = 3
    is_pretraining: ClassVar[bool] = False
    """Whether it learns from unlabelled text, so that its encoder matters more than its heads."""
    reads_text: ClassVar[bool] = False
    """Whether its input is a text or a pair of texts, which a SavedModel can then tokenize."""
    generates: ClassVar[bool] = False
    """Whether its output comes from a loop that writes one token after another."""
    can_distill: ClassVar[bool] = False
    """Whether `distill` takes it. It must be a `DistillableModel` or a `ContrastiveObjective`."""
    reading_flags: ClassVar[tuple[str, ...]] = ()
    """The flags of its prepare command that a model keeps, to read other files alike."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.encoder = family_named(spec.encoder.family).make_encoder(spec.encoder)

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        """Returns the model that learns a dataset."""
        config = manifest["config"]
        flags = {n: config[n] for n in cls.reading_flags if config.get(n) is not None}
        return ModelSpec(
            task=manifest["task"],
            encoder=encoder,
            max_seq_length=next(iter(cls.sequence_lengths(manifest).values())),
            labels=tuple(manifest.get("labels") or ()) or None,
            objective=cls.objective_for(manifest),
            num_texts=manifest.get("num_texts"),
            text_columns=tuple(config.get("text_columns") or ()) or None,
        ).with_params(read_with=flags or None)

    @classmethod
    def objective_for(cls, manifest: Manifest) -> str | None:
        return manifest.get("objective")

    @classmethod
    def sequence_lengths(cls, manifest: Manifest) -> dict[str, int]:
        """Returns the lengths of an example's sequences, by their flags. The encoder's is first."""
        return {"max_seq_length": manifest["max_seq_length"]}

    @classmethod
    def encoder_inputs(cls, spec: ModelSpec) -> int:
        """Returns how many sequences the encoder reads for one example."""
        return 1

    @classmethod
    def starting_from(cls, spec: ModelSpec, checkpoint: ModelSpec) -> ModelSpec:
        """Takes over what a run's first weights were trained with, besides their encoder."""
        return spec

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        """Returns the command and the settings that make labelled files a split to score."""
        return f"prepare_{spec.task}", {
            "dev_file": files,
            "max_seq_length": spec.max_seq_length,
            **cls.read_with(spec),
        }

    @classmethod
    def read_with(cls, spec: ModelSpec) -> dict[str, Any]:
        """Returns those of the `reading_flags` that the model has."""
        kept = spec.task_params.get("read_with")
        return {n: kept[n] for n in cls.reading_flags if isinstance(kept, dict) and n in kept}

    @classmethod
    def with_options(cls, spec: ModelSpec, config: Config) -> ModelSpec:
        """Applies those of the task's options that change the model."""
        return spec

    @classmethod
    def for_dataset(cls, spec: ModelSpec, manifest: Manifest) -> ModelSpec:
        """Adapts a trained model to a dataset that it is to be run on."""
        return spec

    @classmethod
    def optimizer_defaults(cls, objective: str | None) -> OptimizerDefaults:
        return OptimizerDefaults()

    def weights(self) -> dict[str, Any]:
        return named_weights(self)

    def random_weights(self) -> dict[str, Any]:
        """Returns the weights whose kernels and embeddings are drawn at random when fresh."""
        return self.weights()

    def carried_weight_names(self) -> list[str]:
        """Returns the weights of its `carried_modules` that it has no use for."""
        if "pooler." not in family_named(self.spec.encoder.family).base_model_parts:
            return []
        names = (
            f"{one}.dense.{leaf}" for one in self.carried_modules for leaf in ("kernel", "bias")
        )
        return [name for name in names if name not in self.weights()]

    def warm_start(self, fresh: Collection[str]) -> None:
        """Gives the parts that a checkpoint lacked a better start than chance, if there is one."""

    def infer(
        self, batches: Iterator[Outputs], outputs_of: Callable[[Outputs], Outputs]
    ) -> Iterator[Outputs]:
        """Yields the outputs for batches of features. Examples that depend on others can wait."""
        return map(outputs_of, batches)

    def configure(self, config: InferenceConfig) -> None:
        """Takes the settings of `evaluate` or `predict`."""

    def use_dataset(self, dataset: Dataset, config: Config) -> None:
        """Is told which dataset it will learn or be scored on, and by which command."""

    def spec_after(self, spec: ModelSpec, scores: Mapping[str, Any]) -> ModelSpec:
        """Adds to a spec what a model's dev scores, if it has any, have settled."""
        return spec

    def sample(self, split: Split, most: int | None) -> EvalSubset:
        """Chooses up to about `most` examples to score, the same each time."""
        return (
            EvalSubset(most, seed=0)
            if most and most < split.examples
            else EvalSubset(split.examples)
        )

    def encode(self, features: Features, seed: Tensor | None) -> Tensor:
        return self.encoder(self._encoded(features), seed=seed)

    def _encoded(self, features: Features) -> Features:
        names = (*self.encoded_features, EXAMPLE_LENGTHS)
        return {name: features[name] for name in names if name in features}

    @property
    def trimmed_features(self) -> tuple[str, ...]:
        """The features whose width differs from batch to batch."""
        return self.token_features

    def lengths(self, batch: Outputs) -> NDArray[Any]:
        """Returns the tokens in each sequence that the encoder reads: [examples, sequences]."""
        return np.asarray(batch["input_mask"].sum(axis=-1).reshape(len(batch["input_mask"]), -1))

    def trimmed(self, batch: Outputs, length: int) -> dict[str, NDArray[Any]]:
        """Cuts padding off on the host, down to `length` tokens."""
        return {
            n: rows[..., :length] if n in self.token_features else rows for n, rows in batch.items()
        }

    def without_empty_targets(self, batch: Outputs) -> Outputs:
        """Cuts off what else a trimmed batch does not need for its loss."""
        return batch

    def forward_flops(self, batch: Outputs) -> float:
        """Returns the operations of the matrix products on a batch's real tokens."""
        return self.spec.encoder.forward_flops(batch.get(EXAMPLE_LENGTHS, self.lengths(batch)))

    def training_flops(self, batch: Outputs) -> float:
        return 3 * self.forward_flops(batch)

    @abc.abstractmethod
    def outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns what scores and predictions need, with a row for each example.

        They also get the features that are not `token_features`, which need not be returned.
        """

    def raw_outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns the same for examples that were made from a caller's instances."""
        return self.outputs(features)

    def exported(self, features: Features) -> dict[str, Tensor]:
        """Returns what a SavedModel or an ONNX model gives, from the `encoded_features` alone."""
        raise ShardmillError(f"A model for {self.spec.task} has no SavedModel or ONNX form.")

    @abc.abstractmethod
    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        """Returns the metrics, `loss` among them."""

    @abc.abstractmethod
    def best_metric(self, dataset: Dataset) -> BestMetric: ...

    def legacy_metric(self, dataset: Dataset) -> BestMetric:
        """Returns the metric of a run that is too old to have recorded its own."""
        return self.best_metric(dataset)

    def describe_run(self, dataset: Dataset, updates: int, batch_size: int) -> Iterator[str]:
        """Yields sentences that put the length of a run in proportion."""
        return iter(())

    @classmethod
    def student_spec(cls, spec: ModelSpec, uses_labels: bool) -> ModelSpec:
        """Leaves out any head that only labels could train."""
        return spec

    @classmethod
    def teacher_objective(cls, teacher: ModelSpec, student: ModelSpec) -> str | None:
        return teacher.objective if teacher.task == student.task else student.objective

    @classmethod
    def like_teacher(cls, spec: ModelSpec, teacher: ModelSpec) -> ModelSpec:
        """Takes over all that a teacher's outputs depend on, besides its encoder."""
        return cls.starting_from(spec, teacher)

    def teacher_outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns what a student imitates, with a row for each example."""
        return self.outputs(features)

    def transfer_examples(self, batch: Outputs) -> Outputs:
        """Returns the features that a student needs of some training records."""
        return {name: batch[name] for name in (*self.token_features, *self.other_features)}

    def comparison_metric(self, dataset: Dataset) -> str:
        """Returns the metric by which a student is compared with its teacher."""
        return self.best_metric(dataset).metric


class DistillableModel(TaskModel):
    """A task whose heads are apart from its encoder, so that a teacher can guide either."""

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return self.label_losses(self.all_logits(features, seed), features)

    def all_logits(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return self.logits(self.encode(features, fold_in(seed, 0)), features, seed)

    def states(self, features: Features, seed: Tensor | None) -> list[Tensor]:
        return self.encoder.states(self._encoded(features), seed)

    def teacher_outputs(self, features: Features) -> dict[str, Tensor]:
        return self.all_logits(features, None)

    @abc.abstractmethod
    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        """Returns each head's logits."""

    @abc.abstractmethod
    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        """Returns the `loss_sums` of those logits."""

    @abc.abstractmethod
    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        """Returns a sum like the first of those, with a teacher's logits in place of labels."""
