"""What `transformers` answers, with its own tokenizer and the plainest search over spans."""

import json
import sys

import torch
import transformers

request = json.load(sys.stdin)
tokenizer = transformers.AutoTokenizer.from_pretrained(request["model"])
model = transformers.AutoModelForQuestionAnswering.from_pretrained(request["model"]).eval()


@torch.no_grad()
def answer(question, context):
    windows = tokenizer(
        question,
        context,
        max_length=384,
        stride=128,
        truncation="only_second",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    found = []
    for number, (ids, offsets) in enumerate(
        zip(windows["input_ids"], windows["offset_mapping"], strict=True)
    ):
        logits = model(torch.tensor([ids]))
        inside = torch.tensor([side == 1 for side in windows.sequence_ids(number)])
        allowed = (inside[:, None] & inside).triu().tril(29)
        scores = (logits.start_logits.T + logits.end_logits).masked_fill(~allowed, -1e9)
        first, last = divmod(int(scores.argmax()), len(ids))
        found.append((float(scores.max()), context[offsets[first][0] : offsets[last][1]]))
    return max(found)[1]


print(json.dumps([answer(*pair) for pair in request["pairs"]]))
