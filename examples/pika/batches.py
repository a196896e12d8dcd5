"""Publishes one message for each key, and waits for the answers of one batch at a time.

python3 batches.py URI EXCHANGE KEY...
"""

import asyncio
import sys

from tracked_channel import connect

BATCH_SIZE = 100


async def main(uri: str, exchange: str, *keys: str) -> None:
    async with connect(uri) as channel:
        for start in range(0, len(keys), BATCH_SIZE):
            batch = keys[start : start + BATCH_SIZE]
            outcomes = [channel.publish(exchange, key, b"{}") for key in batch]
            for key, outcome in zip(batch, outcomes, strict=True):
                print(key, await outcome)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
