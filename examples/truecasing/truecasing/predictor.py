"""Puts the capitals into a text, for `predict`, `serve` and `load_model`."""

from shardmill.tasks import Predictor
from truecasing import records


class TruecasingPredictor(Predictor):
    def predict(self, instances):
        made = [records.example_of(one["text"], self.length, self.tokenizer) for one in instances]
        outputs = self.run_examples([example for example, _ in made], records.schema(self.length))
        for instance, (_, starts), output in zip(instances, made, outputs, strict=True):
            chosen = {
                start for start, on in zip(starts, output["capitals"][1:], strict=False) if on
            }
            letters = enumerate(instance["text"])
            yield {"text": "".join(c.upper() if at in chosen else c for at, c in letters)}
