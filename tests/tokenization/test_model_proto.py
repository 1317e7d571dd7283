"""SentencePiece's messages, beside what the library itself reads in them."""

import io

import pytest
import sentencepiece

from shardmill.tokenization import model_proto


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_a_changed_model_differs_only_in_its_scores_and_new_pieces(kind):
    stream = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the mill stands by the river", "it still grinds corn"]),
        model_writer=stream,
        model_type=kind,
        vocab_size=24,
        user_defined_symbols=["x"],
        minloglevel=2,
    )
    model = stream.getvalue()
    assert (model_proto.is_unigram(model), model_proto.is_bpe(model)) == (
        kind != "bpe",
        kind == "bpe",
    )
    assert model_proto.character_map_in(model)
    rounded = model_proto.with_round_scores(model)
    assert len(rounded) == len(model)
    assert sum(old != new for old, new in zip(model, rounded, strict=True)) <= 4 * 24
    grown = model_proto.with_control_pieces(rounded, ["[Q]"])
    loaded = sentencepiece.SentencePieceProcessor(model_proto=grown)
    assert all((256 * loaded.get_score(token)).is_integer() for token in range(len(loaded)))
    assert loaded.id_to_piece(24) == "[Q]" and loaded.is_control(24)
    kinds = [model_proto.USER_DEFINED, *[model_proto.NORMAL] * 20, model_proto.CONTROL]
    assert model_proto.piece_types_in(grown)[3:] == kinds
