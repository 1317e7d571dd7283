"""The few operations for which an engine has something faster than `keras.ops`.

An engine activates its own while it traces a model. Anything else, such as an export, gets the
plain ones.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from keras import ops

Tensor = Any


class AttentionMask(NamedTuple):
    """`bias` is added to the scores, and hides what a token must not see.

    In self-attention, tokens see those with the same `example_ids`. Unless the sequence
    `is_packed`, those are 1 on its one example and 0 on the padding.
    """

    bias: Tensor
    example_ids: Tensor | None = None
    is_packed: bool = False


class Kernels:
    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return ops.matmul(left, right)

    def gelu(self, x: Tensor) -> Tensor:
        return ops.gelu(x, approximate=False)

    def argmax(self, rows: Tensor) -> Tensor:
        return ops.argmax(rows, axis=1)

    def fused_attention(
        self, qkv: Sequence[Tensor], mask: AttentionMask, dropout_rate: float, seed: Tensor | None
    ) -> Tensor | None:
        """Returns None if there is no kernel for these inputs.

        The queries, keys, values and result are all [examples, length, heads, width].
        """
        return None

    def fused_norm(
        self, norm: Any, residual: Tensor, update: Tensor, dropout_rate: float, seed: Tensor
    ) -> Tensor | None:
        """Returns `norm(residual + dropout(update))`, or None if there is no kernel for them."""
        return None

    def recomputed(self, function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """Returns a function that keeps no activations, and runs again for its gradient."""
        return function

    def traced_once(self, function: Callable[..., Any], *constants: Hashable) -> Callable[..., Any]:
        """Binds the first arguments of a pure function that is called often and has no gradient.

        Its other arguments are tensors, and each result has the shape of the first of those.
        """
        return functools.partial(function, *constants)

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        before = _current.set(self)
        try:
            yield
        finally:
            _current.reset(before)


_PLAIN = Kernels()
_current = contextvars.ContextVar("kernels", default=_PLAIN)


def kernels() -> Kernels:
    return _current.get()
