"""Closes a connection that does not finish the header of its next request."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10


class HeaderTimeoutProtocol(H11Protocol):
    """Uvicorn's own timeout ends with the first byte that arrives."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_header()

    def on_response_complete(self) -> None:
        self._await_header()
        super().on_response_complete()

    def _await_header(self) -> None:
        def close_if_idle(last_request: Any) -> None:
            if self.cycle is last_request:
                self.transport.close()

        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(HEADER_SECONDS, close_if_idle, self.cycle)
