"""The ids that `transformers` gives some lines, with the tokenizer in each folder."""

import json
import sys

from transformers import AutoTokenizer

request = json.load(sys.stdin)
answers = []
for folder in request["folders"]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(request["lines"], add_special_tokens=False)["input_ids"]
    answers.append({"ids": ids, "pair": dict(tokenizer("a", "b")), "pad": tokenizer.pad_token_id})
print(json.dumps(answers))
