"""What datatrove's quality filters, with their default arguments, make of some texts."""

import json
import sys
import zlib

from datatrove.data import Document
from datatrove.pipeline import filters

PRESETS = {
    "gopher": [filters.GopherRepetitionFilter(), filters.GopherQualityFilter()],
    "c4": [filters.C4QualityFilter()],
    "fineweb": [filters.FineWebQualityFilter()],
}
PRESETS["gopher,c4,fineweb"] = [step for steps in PRESETS.values() for step in steps]


def verdict(text, steps):
    """Returns the reason for which a text is dropped, or else a checksum of what is kept."""
    document = Document(text, id="")
    for step in steps:
        if (result := step.filter(document)) is not True:
            return result[1]
    return zlib.crc32(document.text.encode())


texts = json.load(sys.stdin)["texts"]
print(json.dumps({name: [verdict(one, steps) for one in texts] for name, steps in PRESETS.items()}))
