"""Files of questions for the tests, and the official scorers."""

import gzip
import importlib.util
import json
from pathlib import Path


def qa(id, question, *answers, **more):
    listed = [{"text": text, "answer_start": start} for text, start in answers]
    return {"id": id, "question": question, "answers": listed, **more}


def squad(*paragraphs):
    """Each paragraph is a context, and then its questions."""
    listed = [{"context": context, "qas": list(qas)} for context, *qas in paragraphs]
    return {"data": [{"title": "Test", "paragraphs": listed}]}


def questions_in(source):
    """Returns each question of a SQuAD file or object, with its context."""
    whole = source if isinstance(source, dict) else json.loads(source.read_text())
    paragraphs = (paragraph for article in whole["data"] for paragraph in article["paragraphs"])
    return [{**one, "context": p["context"]} for p in paragraphs for one in p["qas"]]


def flat(source):
    """Returns the rows that Hugging Face would export."""
    return [
        {
            **{key: one[key] for key in ("id", "context", "question")},
            "answers": {key: [a[key] for a in one["answers"]] for key in ("text", "answer_start")},
        }
        for one in questions_in(source)
    ]


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def page(id, *blocks, long=None, short=(), yes_no="NONE", question="what"):
    """Returns a simplified page. `long` numbers a candidate; `short` has pairs of word numbers."""
    words, candidates = [], []
    for block in blocks:
        own = block.split(" ")
        candidates.append({"start_token": len(words), "end_token": len(words) + len(own)})
        candidates[-1]["top_level"] = True
        rows = zip(
            *([n for n, w in enumerate(own) if w == t] for t in ("<Tr>", "</Tr>")), strict=True
        )
        candidates += [
            {"start_token": len(words) + a, "end_token": len(words) + b + 1, "top_level": False}
            for a, b in rows
        ]
        words += own
    span = {"start_token": -1, "end_token": -1} if long is None else candidates[long]
    annotation = {
        "long_answer": {**span, "candidate_index": -1 if long is None else long},
        "short_answers": [{"start_token": a, "end_token": b} for a, b in short],
        "yes_no_answer": yes_no,
    }
    return {
        "example_id": id,
        "question_text": question,
        "document_text": " ".join(words),
        "long_answer_candidates": candidates,
        "annotations": [annotation],
    }


def pages_in(*paths):
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def words_of(page):
    if "document_text" in page:
        return page["document_text"].split(" ")
    return [token["token"] for token in page["document_tokens"]]


def official_squad(version):
    """Loads Model Garden's copy of a scorer by its path, since its package imports TensorFlow."""
    root = Path(importlib.util.find_spec("official").submodule_search_locations[0])
    path = root / "nlp" / "tools" / f"squad_evaluate_v{version}.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def official_nq(pages, predictions, folder, agreeing=2):
    """Returns the official metrics of a prediction file, where so many annotators make gold."""
    from natural_questions import eval_utils, nq_eval

    def with_bytes(span):
        return {"start_byte": -1, "end_byte": -1, **span}

    gold = folder / "gold.jsonl.gz"
    with gzip.open(gold, "wt") as stream:
        for one in pages:
            notes = [
                note
                | {"long_answer": with_bytes(note["long_answer"])}
                | {"short_answers": list(map(with_bytes, note["short_answers"]))}
                for note in one["annotations"]
            ]
            stream.write(json_lines([{"example_id": one["example_id"], "annotations": notes}]))
    eval_utils.FLAGS.mark_as_parsed()
    eval_utils.FLAGS.long_non_null_threshold = eval_utils.FLAGS.short_non_null_threshold = agreeing
    labels = eval_utils.read_annotation_from_one_split(str(gold))
    stats = nq_eval.score_answers(labels, eval_utils.read_prediction_json(str(predictions)))
    return nq_eval.get_metrics_with_answer_stats(*stats)
