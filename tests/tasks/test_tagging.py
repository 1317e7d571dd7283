"""`prepare_tagging`, and the entities and scores that follow from tags."""

import io
import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities

from shardmill.errors import ShardmillError
from shardmill.tasks.tagging.metrics import entity_scores
from shardmill.tasks.tagging.spans import spans_in
from tests.support import UNK, dropped_in, manifest_of, records_of
from tests.tokenizers_of_today import saved

WORDS = [["Ada", "King", "saw", "Rome", "."], ["#", "rain", "fell"]]
TAGS = [["B-PER", "I-PER", "O", "B-LOC", "O"], ["O", "O", "O"]]
TEXTS = ["Ada King saw Rome .", "# rain fell"]
SPANS = [[(0, 8, "PER"), (13, 17, "LOC")], []]


def conll(line="{word}\t{tag}", tags=TAGS, words=WORDS, above="", end="\n"):
    sentences = (
        above
        + "".join(
            line.format(n=n, word=w, tag=t) + end
            for n, (w, t) in enumerate(zip(*own, strict=True), 1)
        )
        for own in zip(words, tags, strict=True)
    )
    return end.join(sentences)


def with_spans(key, span):
    return [
        {"text": text, key: [span(*one) for one in own]}
        for text, own in zip(TEXTS, SPANS, strict=True)
    ]


def as_parquet():
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    table = pa.table({"tokens": WORDS, "ner_tags": [list(map(names.index, own)) for own in TAGS]})
    about = {"info": {"features": {"ner_tags": {"feature": {"names": names}}}}}
    table = table.replace_schema_metadata({"huggingface": json.dumps(about)})
    parquet.write_table(table, stream := io.BytesIO())
    return stream.getvalue()


def tags_in(folder, split="train"):
    """Returns the tags of each sentence's words, from all of its windows."""
    labels, records, found = manifest_of(folder)["labels"], records_of(folder, split), {}
    for number, ids, mask in zip(
        *(records[n] for n in ("example_id", "label_ids", "word_mask")), strict=True
    ):
        found.setdefault(number, []).extend(labels[n] for n in ids[mask > 0])
    return list(found.values())


def sentences_in(path, column):
    blocks = path.read_text().strip().split("\n\n")
    rows = ([x.split("\t") for x in one.split("\n") if "\t" in x] for one in blocks)
    return [[row[column].strip() for row in own] for own in rows]


FORMS = {
    "tabs": conll(),
    "CoNLL-2003": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN B-NP {tag}"),
    "Windows": "\ufeff" + conll(end="\r\n") + "\r\n\r\n",
    "a title and a header": "Tagged in March by two\n\ntoken,tag\n" + conll("{word},{tag}"),
    "Universal NER": conll("{n}\t{word}\t{tag}\t-\tx", above="# sent_id = 1\n"),
    "tags first, quoted, in a fence": "```tsv\n" + conll('"{tag}"\t"{word}"') + "```\n",
    "a title with spaces": "NER data March\n\n" + conll("{word} {tag}"),
    "GermEval": conll("{n}\t{word}\t{tag}\tO").replace("I-PER\tO", "I-PER\tB-OTH"),
    "sentence ids": "sentence_id,words,labels\n"
    + "".join(f"{n},{w},{t}\n" for n in (0, 1) for w, t in zip(WORDS[n], TAGS[n], strict=True)),
    "Kaggle": "Sentence #,Word,POS,Tag\n"
    + conll(",{word},NN,{tag}", above="Sentence: 1").replace("\n\nSentence: 1", "\nSentence: 2"),
    "IOB1": conll(tags=[["I-PER", "I-PER", "O", "I-LOC", "O"], TAGS[1]]),
    "BIOES": conll(tags=[["B-PER", "E-PER", "O", "S-LOC", "O"], TAGS[1]]),
    "BILOU": conll(tags=[["B-PER", "L-PER", "O", "U-LOC", "O"], TAGS[1]]),
    "lists": [{"tokens": w, "ner_tags": t} for w, t in zip(WORDS, TAGS, strict=True)],
    "pandas": "tokens,tags\n" + "".join(f'"{w}","{t}"\n' for w, t in zip(WORDS, TAGS, strict=True)),
    "datasets": as_parquet(),
    "doccano": with_spans("label", lambda *span: span),
    "Prodigy": with_spans("spans", lambda a, b, n: {"start": a, "end": b, "label": n}),
    "Label Studio": with_spans("label", lambda a, b, n: {"start": a, "end": b, "labels": [n]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tags(prepare_rows, form):
    folder = prepare_rows("tagging", FORMS[form])
    manifest = manifest_of(folder)
    assert tags_in(folder) == TAGS and manifest["splits"]["train"]["stats"]["entities"] == 2
    assert manifest["labels"] == ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]


def test_conll_u_gives_its_words_their_plain_tags(prepare_rows):
    rows = [
        "1-2\tdel\t_\t_",
        "1\tde\tde\tADP",
        "2\tel\tel\tDET",
        "2.1\tx\tx\tX",
        "3\tmar\tmar\tNOUN",
    ]
    text = "# text = del mar\n" + "".join(row + "\t_" * 6 + "\n" for row in rows)
    assert tags_in(prepare_rows("tagging", text)) == [["ADP", "DET", "NOUN"]]


def test_each_repair_is_counted_and_follows_its_rule(prepare_rows):
    rows = [
        {"tokens": ["a", "\u200b", "b"], "tags": ["O", "B-X", "I-Y"]},
        {"tokens": ["a", "b"], "tags": ["O"]},
    ]
    folder = prepare_rows(
        "tagging", rows, dev=[{"tokens": "the rain", "tags": [[4, 6, "X"], [5, 8, "Y"]]}]
    )
    splits = manifest_of(folder)["splits"]
    assert tags_in(folder) == [["O", "B-X", "B-Y"]] and records_of(folder)["input_ids"][0, 2] == UNK
    assert splits["train"]["repaired"] == {"inside_without_begin": 1, "word_without_token": 1}
    assert tags_in(folder, "dev") == [["O", "B-X", "O"]]
    assert splits["dev"]["repaired"] == {"overlapping_span": 1, "span_cuts_token": 1}
    assert [(one["line"], one["reason"]) for one in dropped_in(folder)] == [(2, "wrong_tag_count")]


def test_offsets_that_javascript_counted_are_repaired(prepare_rows):
    span = {"start": 5, "end": 9, "label": "LOC", "text": "Rome"}
    folder = prepare_rows("tagging", [{"text": "😀😀 Rome x", "spans": [span]}])
    assert tags_in(folder) == [["O", "B-LOC", "O"]]


def test_a_file_without_tags_is_only_for_testing(prepare_rows):
    with pytest.raises(ShardmillError, match="no column of tags"):
        prepare_rows("tagging", conll("{word}"))
    folder = prepare_rows("tagging", conll(), test=conll("{word}"))
    assert manifest_of(folder)["splits"]["test"]["labelled"] is False


@pytest.mark.parametrize("kind", ["letters", "roberta", "xlm-r"])
def test_no_word_of_a_long_and_odd_sentence_is_lost(prepare_rows, letters, tmp_path, kind):
    rng, rows = random.Random(0), []
    for _ in range(150):
        size = rng.choice([1, 3, 9, 70])
        words = [
            "".join(rng.choices("aeth.東京\u200bé😀", k=rng.randint(1, 9))) for _ in range(size)
        ]
        rows.append({"tokens": words, "tags": rng.choices(["O", "B-X", "B-Y"], k=size)})
    tokenizer = letters if kind == "letters" else saved(kind, tmp_path)
    folder = prepare_rows("tagging", rows, tokenizer=tokenizer, max_seq_length=16, stride=5)
    assert tags_in(folder) == [row["tags"] for row in rows]
    assert records_of(folder)["window"].max() > 5


@pytest.mark.parametrize("name", ["en_ewt-ud-dev", "zh_gsdsimp-ud-dev"])
@pytest.mark.parametrize("model", ["google-bert/bert-base-multilingual-cased", "gpt2"])
def test_every_gold_entity_survives(prepare_rows, data, hub, name, model):
    path = data / "ner" / "uner" / f"{name}.iob2"
    tokenizer = hub(model, "tokenizer.json")
    found = tags_in(prepare_rows("tagging", path, tokenizer=tokenizer, max_seq_length=32))
    assert list(map(get_entities, found)) == list(map(get_entities, sentences_in(path, 2)))


def test_a_published_submission_gets_its_official_score(data):
    true, guessed = (
        sentences_in(data / "ner" / "wnut17" / f"{n}.conll", 1) for n in ("test", "uh_ritual")
    )
    scores = entity_scores(zip(true, guessed, strict=True))
    assert [round(100 * scores[n], 2) for n in ("precision", "recall", "f1")] == [
        57.54,
        32.9,
        41.86,
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_scores_equal_seqevals(seed):
    rng = random.Random(seed)
    tags = ["O", "O", *map("-".join, itertools.product("BIES"[: 2 + seed % 3], "XYZ"))]
    true = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(60)]
    guessed = [[rng.choice([tag, tag, rng.choice(tags)]) for tag in own] for own in true]
    ours, theirs = (
        entity_scores(zip(true, guessed, strict=True)),
        seqeval.classification_report(true, guessed, output_dict=True),
    )
    for name, suffix in {"micro avg": "", **{kind: f"/{kind}" for kind in "XYZ"}}.items():
        found = [ours[metric + suffix] for metric in ("precision", "recall", "f1")]
        np.testing.assert_allclose(found, list(theirs[name].values())[:3])
    assert ours["macro_f1"] == pytest.approx(theirs["macro avg"]["f1-score"])
    assert ours["accuracy"] == pytest.approx(seqeval.accuracy_score(true, guessed))


def test_sentences_with_ids_stay_whole_across_chunks(prepare_rows):
    rows = (f"{n // 7},{'a' * 60},O\n" for n in range(7 * 3000))
    folder = prepare_rows("tagging", "sentence_id,word,tag\n" + "".join(rows), max_seq_length=512)
    assert manifest_of(folder)["splits"]["train"]["inputs_used"] == 3000


def test_spellings_of_a_tag_get_a_warning_and_a_flag_merges_them(prepare_rows):
    text = "a B-PER\nb I-per\nc 0\n\nd B-Per\ne O\n"
    said = manifest_of(prepare_rows("tagging", text))["warnings"]
    assert sum("--merge_labels" in one for one in said) == 2
    merged = prepare_rows("tagging", text, merge_labels=True)
    assert tags_in(merged) == [["B-PER", "I-PER", "O"], ["B-PER", "O"]]


@pytest.mark.parametrize(
    "listed",
    [
        [[3, 6, "X"], [11, 14, "X"]],
        [[5, 8, "X"], [13, 16, "X"]],
        [[9, 12, "X"], [17, 20, "X"]],
        [{"start": a, "end": a + 2, "label": "X", "text": t} for a, t in ((3, "Ada"), (11, "Bob"))],
    ],
    ids=["characters", "UTF-16", "bytes", "inclusive"],
)
def test_offsets_may_be_counted_in_a_tools_own_way(listed):
    spans, _ = spans_in(listed, "😀😀 Ada met Bob in Leeds.")
    assert [span[:2] for span in spans] == [(3, 6), (11, 14)]


def test_what_an_annotator_rejected_or_never_finished_is_dropped(prepare_rows):
    span = {"start": 0, "end": 1, "labels": ["X"]}
    done = {"result": [{"value": span}]}
    tasks = ([done], [], [done | {"was_cancelled": True}])
    prodigy = [
        {"text": "a", "spans": [span], "answer": one} for one in ("accept", "reject", "ignore")
    ]
    for rows in (prodigy, [{"data": {"text": "a"}, "annotations": own} for own in tasks]):
        train = manifest_of(prepare_rows("tagging", rows))["splits"]["train"]
        assert (train["inputs_used"], train["dropped"]) == (1, {"rejected": 2})
