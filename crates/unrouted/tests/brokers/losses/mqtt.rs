//! Just enough of MQTT 3.1.1 to publish a message and wait for its acknowledgement.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use unrouted_lab::{Node, Options};

use crate::harness::admin;

const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
const PUBLISH_AT_LEAST_ONCE: u8 = 0x32;
const PUBACK: u8 = 0x40;

/// The nodes of a cluster share their configuration, so each lets the system choose its port.
pub(super) fn plugin_options() -> Options {
    let mut options = Options::default();
    options.plugins = vec!["rabbitmq_mqtt".into()];
    options.configuration = vec!["mqtt.listeners.tcp.1 = 127.0.0.1:0".into()];
    options
}

pub(super) struct MqttClient(TcpStream);

impl MqttClient {
    pub(super) async fn connect(node: &Node, vhost: &str, client_id: &str) -> Self {
        let port = admin::eval(node, "ranch:get_port({acceptor, {127,0,0,1}, 0}).").await;
        let stream = TcpStream::connect(format!("127.0.0.1:{port}")).await;
        let mut client = Self(stream.unwrap());
        // Protocol level 4, a clean session with a user and a password, and no keep-alive.
        let settings = vec![4, 0b1100_0010, 0, 0];
        let user = string(&format!("{vhost}:guest"));
        let fields = [
            string("MQTT"),
            settings,
            string(client_id),
            user,
            string("guest"),
        ];
        assert_eq!(client.ask(CONNECT, &fields).await, [CONNACK, 2, 0, 0]);
        client
    }

    pub(super) async fn publish(&mut self, topic: &str) {
        let packet_id = vec![0, 1];
        let fields = [string(topic), packet_id];
        let answer = self.ask(PUBLISH_AT_LEAST_ONCE, &fields).await;
        assert_eq!(answer, [PUBACK, 2, 0, 1]);
    }

    async fn ask(&mut self, kind: u8, fields: &[Vec<u8>]) -> [u8; 4] {
        let content = fields.concat();
        assert!(content.len() < 128, "the length must fit in one byte");
        let packet = [vec![kind, content.len() as u8], content].concat();
        self.0.write_all(&packet).await.unwrap();
        let mut answer = [0; 4];
        self.0.read_exact(&mut answer).await.unwrap();
        answer
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}
