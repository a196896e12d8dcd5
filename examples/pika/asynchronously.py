"""Publishes one message for each key, and keeps a limited number of them in flight.

python3 asynchronously.py URI EXCHANGE KEY...
"""

import asyncio
import sys
from functools import partial

from tracked_channel import Outcome, connect

WINDOW = 100


async def main(uri: str, exchange: str, *keys: str) -> None:
    window = asyncio.Semaphore(WINDOW)

    def on_outcome(key: str, outcome: asyncio.Future[Outcome]) -> None:
        print(key, outcome.result())
        window.release()

    async with connect(uri) as channel:
        for key in keys:
            await window.acquire()
            channel.publish(exchange, key, b"{}").add_done_callback(partial(on_outcome, key))
        # The whole window is free only when every message has its answer.
        for _ in range(WINDOW):
            await window.acquire()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
