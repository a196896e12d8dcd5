"""Publishes with real MQTT, STOMP and AMQP 1.0 clients, and prints what each client saw.

Usage: publish.py VHOST MQTT_PORT STOMP_PORT AMQP_PORT, for a broker on 127.0.0.1.

Each line of stdin is a batch line of `unrouted explain` with a `body`, a `user` and a `password`.
Each gets a connection of its own, and one line of stdout: {"saw": ..., "detail": ...}, where `saw`
is "accepted", "unroutable" or "refused". A line with `subscribe` makes a lasting MQTT subscription
to its address instead.
"""

import json
import logging
import queue
import sys
import time

import paho.mqtt.client as mqtt
import proton
import proton.reactor
import proton.utils
import stomp
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 60


class MqttClient(mqtt.Client):
    """Paho, without its own refusal of a wildcard in a topic. The broker's answer is the test."""

    @staticmethod
    def _topic_wildcard_len_check(_topic):
        return mqtt.MQTT_ERR_SUCCESS


def publish_mqtt(line, vhost, port):
    events = []
    client_id = line.get("client_id", "publisher")
    # Only MQTT 5 has headers, and only there does Paho send an empty topic.
    if "headers" in line or not line["address"]:
        client = MqttClient(client_id, protocol=mqtt.MQTTv5)
    else:
        client = MqttClient(client_id, clean_session="subscribe" not in line)
    properties = None
    if "headers" in line:
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = list(line["headers"].items())

    def on_connect(_client, _data, _flags, code, _properties=None):
        if code != 0:
            events.append(("refused", f"CONNACK {code}"))
        elif "subscribe" in line:
            client.subscribe(line["address"], qos=1)
        else:
            client.publish(line["address"], line["body"], qos=1, properties=properties)

    client.on_connect = on_connect
    client.on_publish = lambda *_: events.append(("accepted", "PUBACK"))
    client.on_subscribe = lambda *_: events.append(("accepted", "SUBACK"))
    client.on_disconnect = lambda *_: events.append(("refused", "disconnected"))
    client.username_pw_set(f"{vhost}:{line['user']}", line["password"])
    client.connect(HOST, port, keepalive=TIMEOUT_SECONDS)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not events:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the broker did not answer {line}")
        client.loop()
    client.disconnect()
    return events[0]


class StompListener(stomp.ConnectionListener):
    def __init__(self):
        self.events = queue.Queue()

    def on_connected(self, _frame):
        self.events.put(("connected", ""))

    def on_receipt(self, _frame):
        self.events.put(("accepted", "RECEIPT"))

    def on_error(self, frame):
        self.events.put(("refused", f"ERROR {frame.headers['message']}: {frame.body}"))

    def on_disconnected(self):
        self.events.put(("refused", "disconnected"))


def publish_stomp(line, vhost, port):
    listener = StompListener()
    connection = stomp.Connection12([(HOST, port)], vhost=vhost)
    connection.set_listener("", listener)
    connection.connect(line["user"], line["password"])
    event = listener.events.get(timeout=TIMEOUT_SECONDS)
    if event[0] == "connected":
        headers = {name: str(value) for name, value in line.get("headers", {}).items()}
        headers.update(destination=line["address"], receipt="sent")
        connection.send_frame("SEND", headers, line["body"])
        event = listener.events.get(timeout=TIMEOUT_SECONDS)
    connection.transport.disconnect_socket()
    return event


class DurableTarget(proton.reactor.SenderOption):
    """Before RabbitMQ 4.0, the target's durability must equal that of a queue that it declares."""

    def apply(self, sender):
        sender.target.durability = proton.Terminus.DELIVERIES


class Amqp10Connection(proton.utils.BlockingConnection):
    """Proton's own class goes on waiting after the broker has ended its session."""

    def on_session_remote_close(self, event):
        if event.session.state & proton.Endpoint.LOCAL_ACTIVE and not self.closing:
            raise proton.SessionException(f"session ended: {event.session.remote_condition}")


def publish_amqp10(line, vhost, port):
    properties = dict(line.get("headers", {}))
    message = proton.Message(body=line["body"].encode(), inferred=True, durable=True)
    message.subject = line.get("subject")
    if "x-cc" in properties:
        message.annotations = {proton.symbol("x-cc"): properties.pop("x-cc")}
    message.properties = properties or None
    try:
        connection = Amqp10Connection(
            f"amqp://{HOST}:{port}",
            timeout=TIMEOUT_SECONDS,
            user=line["user"],
            password=line["password"],
            virtual_host=f"vhost:{vhost}",
            allowed_mechs="PLAIN",
            allow_insecure_mechs=True,
        )
        sender = connection.create_sender(
            line["address"], name="publisher", options=DurableTarget()
        )
        delivery = sender.send(message, error_states=[])
    except proton.Timeout:
        raise
    except proton.ProtonException as error:
        return ("refused", str(error))
    connection.close()
    if delivery.remote_state == proton.Delivery.ACCEPTED:
        return ("accepted", "accepted")
    if delivery.remote_state == proton.Delivery.RELEASED:
        return ("unroutable", "released")
    return ("refused", str(delivery.remote_state))


def main():
    logging.disable()
    vhost, mqtt_port, stomp_port, amqp_port = sys.argv[1:]
    clients = {
        "mqtt": (publish_mqtt, mqtt_port),
        "stomp": (publish_stomp, stomp_port),
        "amqp10": (publish_amqp10, amqp_port),
    }
    for text in sys.stdin:
        line = json.loads(text)
        publish, port = clients[line["protocol"]]
        saw, detail = publish(line, vhost, int(port))
        # Before RabbitMQ 4.0, a new AMQP 1.0 session now and then crashes in the broker.
        if "{connection_closing,{internal_error,541" in detail:
            saw, detail = publish(line, vhost, int(port))
        print(json.dumps({"saw": saw, "detail": detail}), flush=True)


if __name__ == "__main__":
    main()
