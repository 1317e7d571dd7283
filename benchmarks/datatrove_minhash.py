"""datatrove's four MinHash stages at their defaults, in one process: `FOLDER_OF_JSONL SCRATCH`."""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader

source, scratch = sys.argv[1:]
config = minhash.MinhashConfig(n_grams=5, num_buckets=14, hashes_per_bucket=8)
signatures, buckets, copies = (f"{scratch}/{name}" for name in ("signatures", "buckets", "copies"))
stages = [
    ([JsonlReader(source), minhash.MinhashDedupSignature(signatures, config)], 1),
    ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
    ([minhash.MinhashDedupCluster(buckets, copies, config)], 1),
    ([JsonlReader(source), minhash.MinhashDedupFilter(copies)], 1),
]
for number, (steps, tasks) in enumerate(stages):
    executor = LocalPipelineExecutor(steps, tasks, 1, logging_dir=f"{scratch}/logs{number}")
    stats = executor.run()
print("removed", int(stats.stats[-1]["dropped"].total))
