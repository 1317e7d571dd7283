"""Fills a model's weights, strictly, and says where each came from."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.dataset.reading import Dataset
from shardmill.draws import key_for
from shardmill.errors import ShardmillError, listing, quoted
from shardmill.training.model.spec import ModelSpec, match_labels
from shardmill.training.weights.archives import Array
from shardmill.training.weights.sources import WORDS, Source

_BY_PIECE = (WORDS, "masked_lm.bias")
_TABLES = "encoder.embeddings.tables."
_UNUSED_SLOT = re.compile(r"\[unused\d+\]")

_log = logging.getLogger(__name__)


def initialize(weights: Mapping[str, Any], deviation: float, seed: int) -> None:
    """Draws fresh weights. Each depends on its name and the seed, and so is the same anywhere."""
    for name, weight in weights.items():
        if name.endswith(("kernel", "embeddings")):
            key = tf.constant([key_for(seed, name), 0], tf.int64)
            with tf.device("CPU:0"):
                value = tf.random.stateless_truncated_normal(weight.shape, key, stddev=deviation)
            weight.assign(value)


def load(
    weights: Mapping[str, Any], spec: ModelSpec, source: Source, quietly: bool = False
) -> list[str]:
    """Loads what `source` has, which must include the whole encoder. Returns the other parts."""
    loaded, fresh = set(), []
    for name, weight in weights.items():
        value = source.read(name)
        if value is not None and name.startswith("classifier."):
            value = _for_labels(value, spec, source.spec)
        if value is None:
            new = name.startswith(_TABLES) and not source.spec.encoder.table_embeddings
            if name.startswith("encoder.") and not new:
                raise ShardmillError(
                    f"{source.name} lacks the encoder's weight {name}. Check that the config is "
                    "this checkpoint's own, and that the checkpoint is whole."
                )
            fresh.append("table embeddings.all" if new else name)
            continue
        if name in _BY_PIECE and value.shape[1:] == tuple(weight.shape[1:]):
            value = np.concatenate([value, weight.numpy()[len(value) :]])
        if value.shape != tuple(weight.shape):
            raise ShardmillError(
                f"In {source.name}, {source.own_name(name)} has the shape {value.shape}, but the "
                f"config asks for {tuple(weight.shape)}. Use the checkpoint's own config."
            )
        weight.assign(value)
        loaded.add(source.own_name(name))
    unused = source.archive.readers.keys() - loaded
    blocks = spec.encoder.num_hidden_groups * spec.encoder.inner_group_num
    if source.own_name(f"encoder.blocks.{blocks}.query.kernel") in unused:
        raise ShardmillError(
            f"{source.name} has more layers than its config says. Use the checkpoint's own config."
        )
    _log.log(
        logging.DEBUG if quietly else logging.INFO,
        "Loaded %d weights from %s. Fresh: %s. Unused: %s.",
        len(loaded),
        source.name,
        ", ".join(_parts(fresh, 1)) or "none",
        listing(_parts(unused, 3), 6) or "none",
    )
    return _parts(fresh, 1)


def _parts(names: Collection[str], depth: int) -> list[str]:
    """Shortens names to the modules that have them."""
    modules = (re.sub(r"[./][^./]*$", "", name) for name in names)
    return sorted({"".join(re.split(r"([./])", module)[: 2 * depth - 1]) for module in modules})


def _for_labels(value: Array, spec: ModelSpec, theirs: ModelSpec) -> Array | None:
    """Returns a classifier's weight in our labels' order, or None if it is for other labels."""
    if spec == theirs:
        return value
    places = match_labels(spec.labels, theirs.labels) if spec.labels and theirs.labels else [0]
    if spec.task != theirs.task or places is None:
        _log.info("The checkpoint's classifier is for other labels, so it starts fresh.")
        return None
    matched = tuple(theirs.labels[place] for place in places) if theirs.labels else None
    if matched and spec.labels and matched != spec.labels and value.ndim == 1:
        _log.info("The head for %s serves for %s.", listing(matched), listing(spec.labels))
    return value[..., places]


def require_same_vocabulary(source: Source, dataset: Dataset) -> None:
    """The checkpoint's vocabulary must be the dataset's, or its start, unused slots aside."""
    ours, theirs, size = dataset.tokenizer, source.tokenizer, source.spec.encoder.vocab_size
    way = "Prepare the dataset again with the model's own tokenizer"
    if theirs is None:
        if ours.vocab_size - size not in (0, len(dataset.manifest.get("added_tokens", ()))):
            raise ShardmillError(
                f"{source.name} has {size:,} word embeddings, but the dataset's tokenizer has "
                f"{ours.vocab_size:,} pieces. {way}, or put that beside the weights."
            )
        _log.warning(
            "%s has no tokenizer, so only the size of its vocabulary was compared with the "
            "dataset's.",
            source.name,
        )
        return
    pairs = enumerate(zip(theirs.pieces, ours.pieces, strict=False))
    for token, (their_piece, our_piece) in pairs:
        if their_piece != our_piece and not _UNUSED_SLOT.fullmatch(their_piece):
            raise ShardmillError(
                f"{source.name} has another vocabulary than the dataset: id {token} is "
                f"{quoted(their_piece)} there and {quoted(our_piece)} here. {way}."
            )
    if not all(map(_UNUSED_SLOT.fullmatch, theirs.pieces[ours.vocab_size :])):
        raise ShardmillError(
            f"{source.name} has {theirs.vocab_size:,} pieces, but the dataset's tokenizer only "
            f"{ours.vocab_size:,}. {way}."
        )
    if ours.vocab_size > size:
        _log.info(
            "The dataset has %d more pieces than the model, whose embeddings grow by as many.",
            ours.vocab_size - size,
        )
    if theirs.do_lower_case != ours.do_lower_case:
        raise ShardmillError(
            f"{source.name} was made with do_lower_case={str(theirs.do_lower_case).lower()}, and "
            f"the dataset was not. {way}, without --do_lower_case."
        )
    if theirs.strip_accents != ours.strip_accents:  # Keeping them can be the point of training.
        _log.warning("%s and the dataset differ in whether they strip accents.", source.name)
