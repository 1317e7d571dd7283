"""`train_vocab`: from a corpus to a folder that serves as a tokenizer."""

import logging

from shardmill import files
from shardmill.config.vocab import VocabConfig
from shardmill.dataset.claiming import require_empty
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.readers.corpus import sample_lines
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.training import train_sentence_piece

_log = logging.getLogger(__name__)


@explaining_os_errors()
def train_vocab(config: VocabConfig) -> Tokenizer:
    """Trains a SentencePiece model on a bounded sample, saves it, and returns it."""
    inputs = files.describe(files.match(config.input_file))
    folder = files.locate(config.output_dir)
    if not config.overwrite:
        require_empty(folder)
    lines = list(sample_lines(inputs, int(config.sample_mb * 1e6), config.random_seed))
    if not lines:
        raise ShardmillError(f"{inputs[0].path} holds no text to train on. Check --input_file.")
    sampled, total = sum(len(line.encode()) + 1 for line in lines), sum(f.size for f in inputs)
    _log.info(
        f"Training {config.vocab_size:,} pieces on {len(lines):,} lines, "
        f"{sampled / 1e6:,.1f} of the corpus's {total / 1e6:,.1f} MB."
    )
    tokenizer = train_sentence_piece(lines, config)
    # The settings go first, so that the model is never there without them.
    for name, data in reversed(tokenizer.as_files().items()):
        files.publish(files.join(folder, name), data)
    return tokenizer
