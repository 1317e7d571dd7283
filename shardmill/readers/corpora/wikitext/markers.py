"""The control characters that the passes over wikitext leave for each other.

XML cannot hold these characters, and the first pass drops any that it is given.
"""

from typing import cast

import numpy as np

GAP = 1  # Something visible was removed here, so the punctuation around it may need tidying.
BOUNDARY = 2  # Shows as nothing, but keeps the characters on its two sides from forming markup.
OPENED = 3  # Starts a template or a hidden link. If it is never closed, its line ends here.
ARGUMENT = 4  # Starts an argument of an inline template.
CLOSED = 5  # Ends an inline template.

# Where these are plain text, as inside <nowiki>, each has a stand-in until the last pass.
_MARKUP = b"|=*#:;!'_{}-"
_STAND_INS = bytes(range(14, 14 + len(_MARKUP)))
ESCAPE = bytes.maketrans(_MARKUP, _STAND_INS)
UNESCAPE = np.frombuffer(bytes.maketrans(_STAND_INS, _MARKUP), np.uint8)

PADDING = bytes(4)  # Ends the input of a compiled pass, which can then look ahead without checks.
# Where a position starts. With a plain 0, Numba would compile each callee again for that value.
ZERO = cast(int, np.int64(0))
