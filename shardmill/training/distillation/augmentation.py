"""TinyBERT's data augmentation: copies of an example in which some words are replaced."""

import numpy as np
from keras import ops

from shardmill.errors import ShardmillError
from shardmill.features.layout import BASE_FEATURES
from shardmill.jit import Bools, Ints
from shardmill.models.attention import MASK_VALUE
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.kernels import Tensor
from shardmill.training.inference import ModelRunner
from shardmill.training.model_inputs import POSITION
from shardmill.training.model_loading import (
    load_trained,
    model_class,
    require_readable,
)
from shardmill.training.run_context import RunContext
from shardmill.training.task_model import (
    MASKED_LM_LOGITS,
    DistillableModel,
    Features,
    Outputs,
)

_CANDIDATES, _MASKED_AT_ONCE = 15, 4096


class Augmenter:
    """Replaces a word by one of the likeliest words that a masked language model puts there.

    Only words of one piece take part, so every copy keeps the positions of its example's labels.
    """

    def __init__(
        self, context: RunContext, checkpoint: Checkpoint, copies: int, probability: float
    ) -> None:
        self.copies, self._probability = copies, probability
        if not model_class(checkpoint.spec.task).is_pretraining:
            raise ShardmillError(
                f"--augmentation_model must be a masked language model, but {checkpoint.name} is "
                f"for {checkpoint.spec.task}. Name the model from which it was fine-tuned."
            )
        require_readable(checkpoint, context.dataset)
        self._tokenizer = tokenizer = context.dataset.tokenizer
        tokenizer.require_mask("--augmentation_model")
        is_text = np.isin(np.arange(tokenizer.vocab_size), tokenizer.ordinary_ids)
        texts = tokenizer.piece_texts
        has_letter = np.array([any(map(str.isalpha, text)) for text in texts])
        has_digit = np.array([any(map(str.isdigit, text)) for text in texts])
        self._is_word = is_text & has_letter & tokenizer.word_starts
        self._continues_word = is_text & (has_letter | has_digit) & ~tokenizer.word_starts
        self._choices = min(_CANDIDATES, int(self._is_word.sum()))
        self._runner = self._load(context, checkpoint)

    def copies_of(self, examples: Outputs, seed: int) -> Outputs:
        """Returns the first copy of every example, then the second, and so on."""
        rows, places = np.nonzero(self._replaceable(examples["input_ids"]))
        copied = {name: np.concatenate([one] * self.copies) for name, one in examples.items()}
        candidates = np.empty((len(rows), self._choices), np.int64)
        for start in range(0, len(rows), _MASKED_AT_ONCE):
            own = slice(start, start + _MASKED_AT_ONCE)
            candidates[own] = self._candidates(examples, rows[own], places[own])
        rng = np.random.default_rng(seed)
        for ids in np.split(copied["input_ids"], self.copies):
            words = np.flatnonzero(rng.random(len(rows)) < self._probability)
            ranks = rng.integers(self._choices, size=len(words))
            ids[rows[words], places[words]] = candidates[words, ranks]
        return copied

    def _replaceable(self, ids: Ints) -> Bools:
        is_continued = np.pad(self._continues_word[ids[:, 1:]], ((0, 0), (0, 1)))
        return np.asarray(self._is_word[ids] & ~is_continued)

    def _candidates(self, examples: Outputs, rows: Ints, places: Ints) -> Ints:
        """Masks each word in a sequence of its own."""
        masked = {name: examples[name][rows] for name in BASE_FEATURES}
        masked["input_ids"][numbers := np.arange(len(rows)), places] = self._tokenizer.mask_id
        masked |= {"masked_lm_positions": places[:, None], POSITION: numbers}
        return self._runner.outputs_of(masked)["candidates"]

    def _load(self, context: RunContext, checkpoint: Checkpoint) -> ModelRunner:
        spec = model_class(checkpoint.spec.task).student_spec(checkpoint.spec, uses_labels=False)
        model = load_trained(spec, checkpoint, context.engine, context.config.precision)
        assert isinstance(model, DistillableModel)
        is_word = np.pad(self._is_word, (0, spec.encoder.vocab_size - len(self._is_word)))

        def likeliest(features: Features) -> dict[str, Tensor]:
            logits = model.all_logits(features, None)[MASKED_LM_LOGITS]
            return {
                "candidates": ops.top_k(ops.where(is_word, logits, MASK_VALUE), self._choices)[1]
            }

        return ModelRunner(model, context.engine, context.config.eval_batch_size, compute=likeliest)
