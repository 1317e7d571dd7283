"""datatrove's steps from WET files to JSON Lines, in one process: `WARM_UP FOLDER_OF_WET OUTPUT`.

It prints the CPU-seconds that the folder takes, after the files in `WARM_UP` have loaded spaCy.
"""

import sys
import time

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.readers import WarcReader
from datatrove.pipeline.writers import JsonlWriter

*sources, output = sys.argv[1:]
for number, source in enumerate(sources):
    started = time.process_time()
    steps = [
        WarcReader(source),
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(),
        filters.FineWebQualityFilter(),
        JsonlWriter(f"{output}/text{number}", compression=None),
    ]
    LocalPipelineExecutor(steps, 1, 1, logging_dir=f"{output}/logs{number}").run()
print(time.process_time() - started)
