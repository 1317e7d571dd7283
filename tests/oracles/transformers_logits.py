"""The masked LM logits of `transformers`, at every 16th position and every 499th piece.

They are computed in float64, so that they are the same on every processor. `rounding` is how far
the library's own float32 strays from them at each position: the most in `trials` runs, which take
its two attention kernels in turn, each with the last bit of some embeddings changed.
"""

import json
import sys

import torch
import transformers


@torch.no_grad()
def logits(folder, examples, dtype, trial=0):
    model, loading = transformers.AutoModelForMaskedLM.from_pretrained(
        folder,
        output_loading_info=True,
        attn_implementation=("sdpa", "eager")[trial % 2],
        dtype=dtype,
    )
    assert not loading["missing_keys"]
    torch.manual_seed(trial)
    for ids in map(torch.tensor, examples):
        words = model.get_input_embeddings()(ids[None])
        if trial > 1:
            words = torch.where(torch.rand_like(words) < 0.1, words.nextafter(2 * words), words)
        yield model.eval()(inputs_embeds=words).logits[0, ::16, ::499].clone()


def answers(folder, examples, trials):
    runs = [list(logits(folder, examples, torch.float32, trial)) for trial in range(trials)]
    for n, exact in enumerate(logits(folder, examples, torch.float64)):
        errors = torch.stack([(one - exact).abs() for one in (exact, *(run[n] for run in runs))])
        yield {"logits": exact.tolist(), "rounding": errors.amax(dim=(0, 2)).tolist()}


print(json.dumps(list(answers(**json.load(sys.stdin)))))
