"""Pretrains a BERT of `transformers` on a shardmill dataset. Run it again to resume.

torchrun --nproc_per_node=2 examples/pretrain_with_torch.py DATASET OUTPUT_DIR UPDATES
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import transformers

import shardmill

BATCH_SIZE, SAVE_STEPS = 16, 5
data, output, updates = shardmill.open_dataset(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
dist.init_process_group()
device = torch.device(f"cuda:{dist.get_node_local_rank()}" if torch.cuda.is_available() else "cpu")

torch.manual_seed(0)
sizes = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2}
config = transformers.BertConfig(vocab_size=data.tokenizer.vocab_size, num_hidden_layers=2, **sizes)
model = transformers.BertForMaskedLM(config).to(device).train()
optimizer, step = torch.optim.AdamW(model.parameters(), 5e-4), 0
if (checkpoint := output / "checkpoint.pt").exists():
    step, weights, moments = torch.load(checkpoint, device, weights_only=True)
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
parallel = torch.nn.parallel.DistributedDataParallel(model)

# A batch follows from the seed and its step, so the step is all that the data needs to resume.
dataset = data.torch_dataset("train", BATCH_SIZE, seed=0, epochs=None, start_step=step)
batches = iter(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=1))
while step < updates:
    batch, step = {name: rows.to(device) for name, rows in next(batches).items()}, step + 1
    torch.manual_seed(step * dist.get_world_size() + dist.get_rank())  # For dropout.
    loss = parallel(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"Update {step}: loss {loss.item():.6f}", flush=True)
        if step % SAVE_STEPS == 0 or step == updates:
            output.mkdir(parents=True, exist_ok=True)
            torch.save((step, model.state_dict(), optimizer.state_dict()), output / "partial.pt")
            (output / "partial.pt").replace(checkpoint)

if dist.get_rank() == 0:
    model.save_pretrained(output)
dist.destroy_process_group()
