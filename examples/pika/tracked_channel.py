"""Gives each message its own outcome while many are in flight.

The broker returns an unroutable message and then acks it. A return does not say which publish it
belongs to, so each message carries its number in a header. BlockingConnection waits for every
confirm, so this uses AsyncioConnection.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.exceptions import AMQPError
from pika.frame import Method
from pika.spec import Basic, BasicProperties

# After "nacked" or "unknown", some queue may have the message, so a retry can make a duplicate.
Outcome = Literal["confirmed", "returned", "nacked", "unknown"]

SEQUENCE_HEADER = "x-sequence"
PERSISTENT = 2


class TrackedChannel:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._last_number = 0
        self._unanswered: dict[int, asyncio.Future[Outcome]] = {}
        channel.add_on_return_callback(self._on_return)
        channel.add_on_close_callback(self._on_close)
        channel.confirm_delivery(self._on_confirm)

    def publish(self, exchange: str, key: str, body: bytes) -> asyncio.Future[Outcome]:
        outcome: asyncio.Future[Outcome] = asyncio.Future()
        number = self._last_number + 1
        properties = BasicProperties(delivery_mode=PERSISTENT, headers={SEQUENCE_HEADER: number})
        try:
            # Without `mandatory`, the broker drops an unroutable message and confirms it.
            self._channel.basic_publish(exchange, key, body, properties, mandatory=True)
        except AMQPError as error:
            print(f"cannot publish: {error!r}", file=sys.stderr)
            outcome.set_result("unknown")
        else:
            self._last_number = number
            self._unanswered[number] = outcome
        return outcome

    def _on_return(
        self, _channel: Channel, _reply: Basic.Return, properties: BasicProperties, _body: bytes
    ) -> None:
        # The return comes first. Its message is then forgotten, so the ack that follows is ignored.
        number = (properties.headers or {})[SEQUENCE_HEADER]
        assert isinstance(number, int)
        self._settle(number, "returned", with_earlier=False)

    def _on_confirm(self, frame: Method[Basic.Ack | Basic.Nack]) -> None:
        outcome: Outcome = "confirmed" if isinstance(frame.method, Basic.Ack) else "nacked"
        self._settle(frame.method.delivery_tag, outcome, with_earlier=frame.method.multiple)

    def _on_close(self, _channel: Channel, reason: Exception) -> None:
        if self._unanswered:
            print(f"the channel closed: {reason!r}", file=sys.stderr)
        self._settle(self._last_number, "unknown", with_earlier=True)

    def _settle(self, last: int, outcome: Outcome, *, with_earlier: bool) -> None:
        numbers = [sent for sent in self._unanswered if sent <= last] if with_earlier else [last]
        for number in numbers:
            waiting = self._unanswered.pop(number, None)
            if waiting is not None and not waiting.cancelled():
                waiting.set_result(outcome)


@asynccontextmanager
async def connect(uri: str) -> AsyncIterator[TrackedChannel]:
    opened: asyncio.Future[Channel] = asyncio.Future()
    closed = asyncio.Event()

    def on_open(_connection: object) -> None:
        connection.channel(on_open_callback=opened.set_result)

    def on_close(_connection: object, reason: object) -> None:
        if not opened.done():
            opened.set_exception(ConnectionError(repr(reason)))
        closed.set()

    connection = AsyncioConnection(
        pika.URLParameters(uri),
        on_open_callback=on_open,
        on_open_error_callback=on_close,
        on_close_callback=on_close,
    )
    try:
        yield TrackedChannel(await opened)
    finally:
        if connection.is_open:
            connection.close()
            await closed.wait()
