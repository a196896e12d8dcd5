//! The frames that open and close a connection.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, Close, Open, StartOk, TuneOk};

use super::encode::{short, table};
use super::transport::{MAX_FRAME, Transport};
use crate::error::Error;
use crate::message::Field;
use crate::options::Options;

/// AMQP does not allow a lower limit for the size of a frame.
const MIN_FRAME: usize = 4096;
/// The channel for methods that concern the whole connection.
const CONTROL_CHANNEL: u16 = 0;
/// A broker reports a blocked connection or a refused login only to a client that asks for it.
const CAPABILITIES: [&str; 4] = [
    "connection.blocked",
    "authentication_failure_close",
    "publisher_confirms",
    "basic.nack",
];

/// Reads the broker's first frame, and returns the cluster's name from it.
pub(super) async fn read_greeting(transport: &mut Transport) -> Result<Option<String>, Error> {
    let AMQPMethod::Start(start) = receive(transport).await? else {
        return Err(out_of_order());
    };
    let name = start.server_properties.inner().get("cluster_name");
    let text = name.and_then(|name| name.as_long_string());
    Ok(text.map(ToString::to_string))
}

/// What the two ends of a connection have agreed.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) frame_size: usize,
    pub(super) highest_channel: u16,
}

/// Logs in and opens the vhost.
pub(super) async fn log_in(transport: &mut Transport, options: &Options) -> Result<Limits, Error> {
    send(transport, AMQPMethod::StartOk(login_request(options)?))?;
    let AMQPMethod::Tune(tune) = receive(transport).await? else {
        return Err(out_of_order());
    };
    let frame_size = match tune.frame_max {
        // The broker has no limit.
        0 => MAX_FRAME,
        limit => (limit as usize).clamp(MIN_FRAME, MAX_FRAME),
    };
    let highest_channel = match tune.channel_max {
        0 => u16::MAX,
        limit => limit,
    };
    let tuned = TuneOk {
        channel_max: highest_channel,
        frame_max: frame_size as u32,
        heartbeat: options.heartbeat,
    };
    let virtual_host = short(&options.vhost).map_err(|_| {
        Error::Options(
            "the vhost's name is longer than 255 bytes. Check the name that you gave".into(),
        )
    })?;
    send(transport, AMQPMethod::TuneOk(tuned))?;
    send(transport, AMQPMethod::Open(Open { virtual_host }))?;
    match receive(transport).await? {
        AMQPMethod::OpenOk(_) => Ok(Limits {
            frame_size,
            highest_channel,
        }),
        _ => Err(out_of_order()),
    }
}

fn login_request(options: &Options) -> Result<StartOk, Error> {
    let capabilities = CAPABILITIES.map(|name| (name.into(), true.into()));
    let connection_name = options.connection_name.as_str();
    let client_properties = table(&[
        ("product".into(), "unrouted-publisher".into()),
        ("version".into(), env!("CARGO_PKG_VERSION").into()),
        ("connection_name".into(), connection_name.into()),
        ("capabilities".into(), Field::Table(capabilities.into())),
    ])?;
    let (mechanism, response) = if options.by_certificate {
        ("EXTERNAL", String::new())
    } else {
        ("PLAIN", format!("\0{}\0{}", options.user, options.password))
    };
    Ok(StartOk {
        client_properties,
        mechanism: mechanism.into(),
        response: response.into(),
        locale: "en_US".into(),
    })
}

/// Asks the broker to close the connection, and waits until it agrees.
pub(super) async fn log_out(mut transport: Transport) -> Result<(), Error> {
    let close = Close {
        reply_code: 200,
        reply_text: "OK".into(),
        class_id: 0,
        method_id: 0,
    };
    send(&mut transport, AMQPMethod::Close(close))?;
    loop {
        if let AMQPClass::Connection(AMQPMethod::CloseOk(_)) = transport.next_method().await? {
            return Ok(());
        }
    }
}

/// Queues a method. It is written while the next answer is awaited.
fn send(transport: &mut Transport, method: AMQPMethod) -> Result<(), Error> {
    let frame = AMQPFrame::Method(CONTROL_CHANNEL, AMQPClass::Connection(method));
    transport.queue(&frame)
}

async fn receive(transport: &mut Transport) -> Result<AMQPMethod, Error> {
    match transport.next_method().await? {
        AMQPClass::Connection(method) => Ok(method),
        _ => Err(out_of_order()),
    }
}

fn out_of_order() -> Error {
    Error::Connection("the other end does not follow the AMQP handshake".into())
}
