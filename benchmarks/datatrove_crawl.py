"""datatrove's steps from WET files to JSON Lines, in one process: `FOLDER_OF_WET OUTPUT`."""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.readers import WarcReader
from datatrove.pipeline.writers import JsonlWriter

source, output = sys.argv[1:]
steps = [
    WarcReader(source),
    filters.GopherRepetitionFilter(),
    filters.GopherQualityFilter(),
    filters.C4QualityFilter(),
    filters.FineWebQualityFilter(),
    JsonlWriter(f"{output}/text", compression=None),
]
LocalPipelineExecutor(steps, 1, 1, logging_dir=f"{output}/logs").run()
