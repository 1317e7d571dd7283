"""`run_pretraining`."""

import collections

import shardmill
from shardmill import files
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.cli.old.scripts import BERT
from shardmill.cli.old.trainer import ScriptTrainer
from shardmill.config.settings import Names, items_of
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.vocabularies import stand_in
from shardmill.models.config_files import encoder_config_named
from shardmill.tokenization.base import CLS, MASK, SEP
from shardmill.tokenization.wordpiece import UNK, WordPiece

_SAMPLE, _EVAL_STEPS = 100, 100


def run_pretraining(flags: ScriptFlags) -> None:
    flags.require_a_step("do_train", "do_eval")
    trainer = ScriptTrainer(flags, flags.output_dir)
    records = [item for item in items_of(flags.input_file or flags.input_files) if item]
    start = trainer.checkpoint
    encoder = start.spec.encoder if start else encoder_config_named(trainer.config_file or "")
    tokenizer = (start and start.tokenizer) or _vocabulary_of(records, encoder.vocab_size)
    dataset = trainer.adopt(
        inputs=flags.meta_data_file_path,
        train_file=records,
        tokenizer=trainer.keep_tokenizer(tokenizer),
        objective="nsp" if flags.dialect == BERT else "sop",
    )
    if flags.do_train:
        trainer.train(dataset)
    if flags.do_eval:
        config = shardmill.EvaluateConfig(
            **trainer.model(flags.eval_batch_size, dataset, "train"),
            max_eval_examples=(flags.max_eval_steps or _EVAL_STEPS) * flags.eval_batch_size,
        )
        pair = "next_sentence" if flags.dialect == BERT else "sentence_order"
        names = {f"{pair}_{what}": f"sentence_{what}" for what in ("accuracy", "loss")}
        trainer.write_scores(shardmill.evaluate(config), **names)


def _vocabulary_of(records: Names, size: int) -> WordPiece:
    """Returns a placeholder vocabulary with the special ids that the records use.

    These scripts take no vocabulary, and no other ids matter.
    """
    found = shardmill.inspect(shardmill.InspectConfig(data_dir=records, limit=_SAMPLE))
    if found.get("task") != "pretraining" or "masked_lm_positions" not in found["features"]:
        first = next(iter(files.match(records)))
        raise ShardmillError(f"{first} has no masked examples. Pass create_pretraining_data's.")
    seen = {name: collections.Counter[int]() for name in (MASK, CLS, SEP)}
    for own in (example["features"] for example in found["examples"]):
        tokens = dict(enumerate(own["input_ids"]))
        seen[CLS][tokens[0]] += 1
        seen[SEP][tokens.get(sum(own["input_mask"]) - 1, 0)] += 1
        seen[MASK].update(tokens.get(place, 0) for place in own["masked_lm_positions"] if place)
    ids = {token: name for name, counts in seen.items() for token, _ in counts.most_common(1)}
    if max(ids) >= size:
        raise ShardmillError(
            f"The records have the id {max(ids):,}, but the config's vocab_size is {size:,}. Pass "
            "the config that goes with their vocabulary."
        )
    # Both BERT's and ALBERT's vocabularies have the unknown token just before the others.
    ids[min(ids) - 1 if min(ids) else max(ids) + 1] = UNK
    return stand_in(ids, size)
