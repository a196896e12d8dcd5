//! A small AMQP client that sends and shows bytes as they are. Client libraries refuse text that
//! is not UTF-8, and change the types and the order of headers. It shares no code with the product.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use unrouted_lab::Node;

const FRAME_SIZE: usize = 131_072;
/// The size of each property after the flags, in AMQP's order. 0 is a short string.
const PROPERTY_SIZES: [usize; 14] = [0, 0, TABLE, 1, 1, 0, 0, 0, 0, 8, 0, 0, 0, 0];
const TABLE: usize = usize::MAX;
pub(crate) const HEADERS: usize = 2;
pub(crate) const DELIVERY_MODE: usize = 3;
pub(crate) const PRIORITY: usize = 4;
pub(crate) const CORRELATION_ID: usize = 5;
pub(crate) const EXPIRATION: usize = 7;
pub(crate) const TIMESTAMP: usize = 9;
pub(crate) const USER_ID: usize = 11;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RawMessage {
    pub(crate) key: Vec<u8>,
    /// The encoded value of each property but the headers, by its position in AMQP's order.
    pub(crate) properties: BTreeMap<usize, Vec<u8>>,
    /// The encoded value of each header, with the letter of its type.
    pub(crate) headers: BTreeMap<Vec<u8>, Vec<u8>>,
    pub(crate) body: Vec<u8>,
}

pub(crate) fn short_string(text: &[u8]) -> Vec<u8> {
    [&[text.len() as u8], text].concat()
}

/// A value that has its length in front: a string (`S`), bytes (`x`), an array or a table.
pub(crate) fn sized(letter: u8, content: &[u8]) -> Vec<u8> {
    [
        &[letter],
        &(content.len() as u32).to_be_bytes()[..],
        content,
    ]
    .concat()
}

impl RawMessage {
    pub(crate) fn persistent(key: &str, body: impl ToString) -> Self {
        Self {
            key: key.into(),
            properties: [(DELIVERY_MODE, vec![2])].into(),
            body: body.to_string().into(),
            ..Self::default()
        }
    }

    pub(crate) fn with(mut self, property: usize, text: impl AsRef<[u8]>) -> Self {
        self.properties
            .insert(property, short_string(text.as_ref()));
        self
    }

    pub(crate) fn with_header(mut self, name: &str, encoded: Vec<u8>) -> Self {
        self.headers.insert(name.into(), encoded);
        self
    }

    pub(crate) fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.get(name.as_bytes()).map(Vec::as_slice)
    }

    fn encode_properties(&self) -> Vec<u8> {
        let mut all = self.properties.clone();
        if !self.headers.is_empty() {
            let fields = self.headers.iter();
            let fields = fields.flat_map(|(name, value)| [short_string(name), value.clone()]);
            all.insert(
                HEADERS,
                sized(0, &fields.flatten().collect::<Vec<u8>>())[1..].into(),
            );
        }
        let flags: u16 = all.keys().map(|position| 0x8000 >> position).sum();
        let values = all.into_values().flatten();
        flags.to_be_bytes().into_iter().chain(values).collect()
    }

    fn decode_properties(&mut self, mut bytes: &[u8]) {
        let flags = u16::from_be_bytes(take(&mut bytes, 2).try_into().unwrap());
        for (position, size) in PROPERTY_SIZES.into_iter().enumerate() {
            match size {
                _ if flags & (0x8000 >> position) == 0 => {}
                TABLE => {
                    let length = length_at(take(&mut bytes, 4));
                    self.decode_headers(take(&mut bytes, length));
                }
                _ => {
                    let size = if size == 0 {
                        1 + bytes[0] as usize
                    } else {
                        size
                    };
                    self.properties
                        .insert(position, take(&mut bytes, size).into());
                }
            }
        }
    }

    fn decode_headers(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let name = take_short_string(&mut bytes).to_vec();
            let size = match bytes[0] {
                b'V' => 0,
                b't' | b'b' | b'B' => 1,
                b's' | b'u' => 2,
                b'I' | b'i' | b'f' => 4,
                b'D' => 5,
                b'l' | b'd' | b'T' => 8,
                _ => 4 + length_at(&bytes[1..]),
            };
            self.headers.insert(name, take(&mut bytes, 1 + size).into());
        }
    }
}

fn take<'b>(bytes: &mut &'b [u8], length: usize) -> &'b [u8] {
    bytes.split_off(..length).unwrap()
}

fn take_short_string<'b>(bytes: &mut &'b [u8]) -> &'b [u8] {
    let length = take(bytes, 1)[0];
    take(bytes, length.into())
}

fn length_at(bytes: &[u8]) -> usize {
    u32::from_be_bytes(bytes[..4].try_into().unwrap()) as usize
}

/// A connection to the vhost `/`, with one channel in confirm mode.
pub(crate) struct RawClient {
    socket: BufReader<TcpStream>,
    published: u64,
}

impl RawClient {
    pub(crate) fn connect(node: &Node) -> Self {
        Self::log_in(node, "guest", "guest")
    }

    pub(crate) fn log_in(node: &Node, user: &str, password: &str) -> Self {
        let mut socket = TcpStream::connect(("127.0.0.1", node.amqp_port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.write_all(b"AMQP\0\0\x09\x01").unwrap();
        let mut client = Self {
            socket: BufReader::new(socket),
            published: 0,
        };
        client.read_frame();
        let login = sized(0, format!("\0{user}\0{password}").as_bytes());
        let no_client_properties = [0; 4];
        let mechanism = short_string(b"PLAIN");
        let locale = short_string(b"en_US");
        client.call(
            0,
            (10, 11),
            &[&no_client_properties, &mechanism, &login[1..], &locale],
        );
        let frame_size = (FRAME_SIZE as u32).to_be_bytes();
        client.send(0, (10, 31), &[&[0, 1], &frame_size, &[0, 0]]);
        client.call(0, (10, 40), &[&short_string(b"/"), &[0, 0]]);
        client.call(1, (20, 10), &[&[0]]);
        client.call(1, (85, 10), &[&[0]]);
        client
    }

    /// Returns when all are confirmed.
    pub(crate) fn publish(
        &mut self,
        exchange: &str,
        messages: impl IntoIterator<Item = RawMessage>,
    ) {
        let mut unconfirmed = std::collections::BTreeSet::new();
        for message in messages {
            let address = [
                short_string(exchange.as_bytes()),
                short_string(&message.key),
            ];
            let mut frames = method_frame(1, (60, 40), &[&[0, 0], &address.concat(), &[0]]);
            let size = (message.body.len() as u64).to_be_bytes();
            let header = [&[0, 60, 0, 0], &size[..], &message.encode_properties()].concat();
            frames.extend(frame(2, 1, &header));
            for part in message.body.chunks(FRAME_SIZE - 8) {
                frames.extend(frame(3, 1, part));
            }
            self.socket.get_mut().write_all(&frames).unwrap();
            self.published += 1;
            unconfirmed.insert(self.published);
        }
        while !unconfirmed.is_empty() {
            let answer = self.read_frame();
            assert_eq!(
                answer[..4],
                [0, 60, 0, 80],
                "{}",
                String::from_utf8_lossy(&answer)
            );
            let number = u64::from_be_bytes(answer[4..12].try_into().unwrap());
            unconfirmed.remove(&number);
            if answer[12] == 1 {
                unconfirmed = unconfirmed.split_off(&number);
            }
        }
    }

    /// Takes every message out of a queue.
    pub(crate) fn take_all(&mut self, queue: &str) -> Vec<RawMessage> {
        std::iter::from_fn(|| Some(self.get(queue, true)?.1)).collect()
    }

    /// Rejects every message of a queue, so that it becomes a dead letter.
    pub(crate) fn reject_all(&mut self, queue: &str) {
        while self.reject_first(queue, false) {}
    }

    /// Returns whether there was a message.
    pub(crate) fn reject_first(&mut self, queue: &str, requeue: bool) -> bool {
        let Some((tag, _)) = self.get(queue, false) else {
            return false;
        };
        self.send(1, (60, 90), &[&tag, &[requeue.into()]]);
        true
    }

    /// Returns the message with its delivery tag.
    fn get(&mut self, queue: &str, removes: bool) -> Option<(Vec<u8>, RawMessage)> {
        let request: [&[u8]; 3] = [&[0, 0], &short_string(queue.as_bytes()), &[removes.into()]];
        let answer = self.call(1, (60, 70), &request);
        if answer[..4] == [0, 60, 0, 72] {
            return None;
        }
        assert_eq!(
            answer[..4],
            [0, 60, 0, 71],
            "{}",
            String::from_utf8_lossy(&answer)
        );
        let mut names = &answer[13..];
        take_short_string(&mut names);
        let mut message = RawMessage {
            key: take_short_string(&mut names).into(),
            ..RawMessage::default()
        };
        let header = self.read_frame();
        message.decode_properties(&header[12..]);
        while message.body.len() < length_at(&header[8..]) {
            message.body.extend(self.read_frame());
        }
        Some((answer[4..12].into(), message))
    }

    fn call(&mut self, channel: u16, method: (u16, u16), fields: &[&[u8]]) -> Vec<u8> {
        self.send(channel, method, fields);
        self.read_frame()
    }

    fn send(&mut self, channel: u16, method: (u16, u16), fields: &[&[u8]]) {
        let frame = method_frame(channel, method, fields);
        self.socket.get_mut().write_all(&frame).unwrap();
    }

    /// Returns its payload.
    fn read_frame(&mut self) -> Vec<u8> {
        let mut prefix = [0; 7];
        self.socket.read_exact(&mut prefix).unwrap();
        let mut payload = vec![0; length_at(&prefix[3..]) + 1];
        self.socket.read_exact(&mut payload).unwrap();
        payload.pop();
        payload
    }
}

fn method_frame(channel: u16, (class, method): (u16, u16), fields: &[&[u8]]) -> Vec<u8> {
    let ids = [class.to_be_bytes(), method.to_be_bytes()].concat();
    frame(1, channel, &[ids, fields.concat()].concat())
}

fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let size = (payload.len() as u32).to_be_bytes();
    [&[kind], &channel.to_be_bytes()[..], &size, payload, &[0xce]].concat()
}
