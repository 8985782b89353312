"""The client for threads."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any

import grpc

from omnivoice_rt.runtime.errors import check_text_source
from omnivoice_rt.server.client.common import Connection
from omnivoice_rt.server.client.conversation import Conversation
from omnivoice_rt.server.client.messages import Reply, as_our_errors, config_message


class Client(Connection, contextlib.AbstractContextManager["Client"]):
    """Any number of threads may use it at once."""

    _grpc = grpc

    def stream(self, text: str | Iterable[str], *, live: bool = True, **config: Any) -> Generator[Reply]:
        """Audio as it is ready, from a string or from pieces of text. Closing it cancels the call."""
        check_text_source(text)
        if not isinstance(text, str):
            with self.converse(live=live, **config) as conversation:
                threading.Thread(target=conversation.feed_all, args=(text,), daemon=True).start()
                yield from (event for event in conversation if isinstance(event, Reply))
            return
        call = self._start_stream(text, live, message := config_message(**config))
        try:
            with as_our_errors():
                yield from (Reply.of(response, message) for response in call)
        finally:
            call.cancel()

    def converse(self, *, live: bool = True, **config: Any) -> Conversation:
        return Conversation(self._channel, config_message(**config), self._call_settings, live=live)

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(
        self, method: Any, request: Any, convert: Callable[[Any], Any] = lambda response: response
    ) -> Any:
        with as_our_errors():
            return convert(method(request, **self._call_settings))
