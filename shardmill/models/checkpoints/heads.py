"""How a task's heads appear in the checkpoints of other libraries."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shardmill.models.checkpoints.weight_names import ALBERT_TF2, GOOGLE
from shardmill.models.families.base import EncoderFamily
from shardmill.models.spec import ModelSpec

if TYPE_CHECKING:
    from shardmill.models.checkpoints.checkpoint import Checkpoint

PLAIN_CLASSIFIER = {
    "classifier.dense.kernel": "classifier.weight",
    "classifier.dense.bias": "classifier.bias",
}
"""The names in `transformers` of a classifier that is one dense layer, whatever the family."""


class CheckpointHeads:
    """The defaults are for a task that no other library knows."""

    names: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """For each format, its names of the weights that the encoder's family does not name."""

    architecture: ClassVar[str] = ""
    """If set, `names` hold only for the classes of `transformers` whose names have this."""
    hub_files: ClassVar[tuple[str, ...]] = ()
    """Further files of a repository that `recognize` reads."""

    def recognize(self, checkpoint: "Checkpoint", config: Mapping[str, Any]) -> ModelSpec | None:
        """Returns the model in another library's checkpoint, if its heads are this task's."""
        return None

    def stale_keys(self, checkpoint: "Checkpoint", objective: str | None) -> tuple[str, ...]:
        """Returns what `export` noted in a config but no longer holds, since a head is gone."""
        return ()

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        """Returns how the name of the class in `transformers` ends, after the family's prefix."""
        return "Model"

    def hugging_face_config(self, spec: ModelSpec) -> dict[str, Any]:
        ids = {label: number for number, label in enumerate(spec.labels or ())}
        return {"label2id": ids} if ids else {}

    def base_model_parts(self, family: EncoderFamily) -> tuple[str, ...]:
        return family.base_model_parts

    def companion_files(self, spec: ModelSpec) -> dict[str, Any]:
        """Returns the JSON files that `--format=sentence_transformers` adds for this task."""
        return {}

    def names_in(self, style: str, family: EncoderFamily) -> Mapping[str, str]:
        """ALBERT-TF2.0 names its heads as Google does."""
        return self.names.get(GOOGLE if style == ALBERT_TF2 else style, {})


def labels_in(config: Mapping[str, Any], count: int) -> tuple[str, ...]:
    """Returns the labels that a config of `transformers` names, or else their numbers."""
    names = config["id2label"] if isinstance(config.get("id2label"), dict) else {}
    return tuple(str(names.get(str(place), place)) for place in range(count))
