"""Natural Questions: BERT-joint's span, with the type of the answer beside it."""

from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset
from shardmill.models.config import EncoderConfig
from shardmill.models.heads import Classifier, Pooler
from shardmill.models.kernels import Tensor
from shardmill.models.losses import cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.nq import answers, metrics
from shardmill.tasks.nq.examples import ANSWER_TYPES
from shardmill.training.span_model import QuestionWindows, SpanModel
from shardmill.training.task_model import Features


class NqModel(SpanModel):
    other_features = ("start_positions", "end_positions", "answer_types")
    decoding_features = ("token_map",)
    default_epochs = 1
    _n_best_size = 10

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.pooler = Pooler(spec.encoder)
        self.answer_type = Classifier(spec.encoder, len(ANSWER_TYPES), dropout_rate=0)

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        contexts = manifest["config"].get("max_contexts")
        return super().spec_for(manifest, encoder).with_params(max_contexts=contexts)

    def _other_logits(self, hidden: Tensor, seed: Tensor | None) -> dict[str, Tensor]:
        return {"type_logits": self.answer_type(self.pooler(hidden))}

    def _all_losses(self, span_losses: Tensor, logits: Features, features: Features) -> Tensor:
        return (span_losses + cross_entropy(features["answer_types"], logits["type_logits"])) / 3

    def _score(self, asked: QuestionWindows, dataset: Dataset) -> dict[str, float]:
        outcomes = [
            metrics.score_question(answers.best_answer(entry, windows, self.search), annotations)
            for entry, windows in asked
            if (annotations := entry["annotations"])
        ]
        details = metrics.uncertainty(outcomes) if outcomes else {}
        return {**metrics.scores(outcomes), "questions": len(outcomes), **details}
