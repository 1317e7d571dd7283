import pytest

from shardmill.errors import BadInput
from shardmill.tasks.squad.answer_offsets import locate_answer


@pytest.mark.parametrize(
    ("context", "text", "start", "expected"),
    [
        ("Vive a Roma.", "Roma", 7, (7, 11, "")),
        ("Vive a Roma.", "roma", 7, (7, 11, "answer_case_or_spaces")),
        ("Vive a Roma.", " Roma ", 6, (7, 11, "")),
        ("Vive a Roma.", " Roma", 7, (7, 11, "")),
        ("in New\n York", "New York", 3, (3, 12, "answer_case_or_spaces")),
        ("Vive a Roma.", "Roma", 99, (7, 11, "answer_moved")),
        ("Vive a Roma.", "ROMA", None, (7, 11, "answer_moved")),
        ("Vive a Roma.", "Roma", -5, (7, 11, "answer_moved")),
        ("one cat, and another cat", "cat", 22, (21, 24, "answer_moved")),
        ("кот и кот и пёс", "кот", 10, (6, 9, "answer_moved")),  # In bytes.
        ("😀😀😀😀😀 cat, and a cat", "cat", 11, (6, 9, "answer_moved")),  # In UTF-16 units.
        ("Rain fell. It was the rain.", "rain", 1, (0, 4, "answer_moved")),
        ("Canada has an east", "an", 16, (11, 13, "answer_moved")),
        ("他住在北京市", "北京", 0, (3, 5, "answer_moved")),
    ],
)
def test_an_answer_is_found_where_that_is_safe(context, text, start, expected):
    assert locate_answer(context, text, start) == expected


@pytest.mark.parametrize(
    ("context", "text", "start", "reason"),
    [
        ("Vive a Roma.", "Milano", 7, "answer_not_found"),
        ("Vive a Roma.", "R.ma", 7, "answer_not_found"),
        ("He paid 1,500", "500", 0, "answer_not_found"),
        ("वह आराम करता है", "राम", 0, "answer_not_found"),
        ("Canada in 1990", "99", 0, "answer_not_found"),
        ("one cat, and then another cat", "cat", 14, "ambiguous_answer"),
        ("cat and cat", "cat", None, "ambiguous_answer"),
        ("Vive a Roma.", " ", 4, "empty_answer"),
    ],
)
def test_and_is_refused_elsewhere(context, text, start, reason):
    with pytest.raises(BadInput) as refusal:
        locate_answer(context, text, start)
    assert refusal.value.args[0] == reason
