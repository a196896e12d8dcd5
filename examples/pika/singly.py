"""Publishes one message for each key, and waits for each answer.

python3 singly.py URI EXCHANGE KEY...
"""

import sys

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import AMQPError, NackError, UnroutableError


def publish(channel: BlockingChannel, exchange: str, key: str) -> str:
    persistent = pika.BasicProperties(delivery_mode=2)
    try:
        # Without `mandatory`, the broker drops an unroutable message and confirms it.
        channel.basic_publish(exchange, key, b"{}", persistent, mandatory=True)
    except UnroutableError:
        return "returned"
    except NackError as error:
        return "returned" if error.messages else "nacked"
    except AMQPError as error:
        print(f"cannot publish: {error!r}", file=sys.stderr)
        return "unknown"
    return "confirmed"


def main(uri: str, exchange: str, *keys: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(uri)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for key in keys:
            print(key, publish(channel, exchange, key))


if __name__ == "__main__":
    main(*sys.argv[1:])
