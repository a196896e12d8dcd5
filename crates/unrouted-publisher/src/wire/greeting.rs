//! The handshake that opens a connection.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, Open, StartOk, TuneOk};

use super::Connection;
use super::encode::{short, table};
use super::transport::{LARGEST_FRAME, Transport};
use crate::{Error, Field, Options};

const SMALLEST_FRAME: usize = 4096;

async fn exchange(
    transport: &mut Transport,
    methods: impl IntoIterator<Item = AMQPMethod>,
) -> Result<Option<AMQPMethod>, Error> {
    methods.into_iter().try_for_each(|method| {
        transport.queue(&AMQPFrame::Method(0, AMQPClass::Connection(method)))
    })?;
    Ok(
        if let AMQPClass::Connection(method) = transport.next_method().await? {
            Some(method)
        } else {
            None
        },
    )
}

/// Returns the size of frame that was agreed, and the cluster's name.
pub(super) async fn greet(
    transport: &mut Transport,
    options: &Options,
) -> Result<(usize, Option<String>), Error> {
    let cluster_name = hear_start(transport).await?;
    let frame_size = log_in(transport, options).await?;
    Ok((frame_size, cluster_name))
}

fn out_of_order() -> Error {
    Error::Connection("the other end does not follow the AMQP handshake".into())
}

/// The broker speaks first. Returns the cluster's name.
async fn hear_start(transport: &mut Transport) -> Result<Option<String>, Error> {
    let Some(AMQPMethod::Start(start)) = exchange(transport, []).await? else {
        return Err(out_of_order());
    };
    let name = start
        .server_properties
        .inner()
        .get("cluster_name")
        .and_then(|name| name.as_long_string());
    Ok(name.map(ToString::to_string))
}

/// Returns the size of frame that was agreed.
async fn log_in(transport: &mut Transport, options: &Options) -> Result<usize, Error> {
    // A broker tells of a block or a refused login only those who say that they can take it.
    let capabilities = [
        "connection.blocked",
        "authentication_failure_close",
        "publisher_confirms",
        "basic.nack",
    ];
    let client_properties = table(&[
        ("product".into(), "unrouted-publisher".into()),
        ("version".into(), env!("CARGO_PKG_VERSION").into()),
        (
            "connection_name".into(),
            options.connection_name.as_str().into(),
        ),
        (
            "capabilities".into(),
            Field::Table(capabilities.map(|name| (name.into(), true.into())).into()),
        ),
    ])?;
    let (mechanism, response) = match options.by_certificate {
        true => ("EXTERNAL", String::new()),
        false => ("PLAIN", format!("\0{}\0{}", options.user, options.password)),
    };
    let login = StartOk {
        client_properties,
        mechanism: mechanism.into(),
        response: response.into(),
        locale: "en_US".into(),
    };
    let Some(AMQPMethod::Tune(tune)) = exchange(transport, [AMQPMethod::StartOk(login)]).await?
    else {
        return Err(out_of_order());
    };

    let frame_size = if tune.frame_max == 0 {
        LARGEST_FRAME
    } else {
        (tune.frame_max as usize).clamp(SMALLEST_FRAME, LARGEST_FRAME)
    };
    let tuned = TuneOk {
        channel_max: 1,
        frame_max: frame_size as u32,
        heartbeat: options.heartbeat,
    };
    let virtual_host = short(&options.vhost)
        .map_err(|_| Error::Options("the vhost's name is longer than 255 bytes".into()))?;
    match exchange(
        transport,
        [
            AMQPMethod::TuneOk(tuned),
            AMQPMethod::Open(Open { virtual_host }),
        ],
    )
    .await?
    {
        Some(AMQPMethod::OpenOk(_)) => Ok(frame_size),
        _ => Err(out_of_order()),
    }
}

impl Connection {
    /// What the broker calls its cluster, which it says before any login.
    ///
    /// A cluster that is not the `expected` one is never sent the account. Any other is logged in to and out of,
    /// because a broker logs a warning for a client that just hangs up.
    pub async fn ask_cluster_name(
        options: &Options,
        expected: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let hear = async {
            let mut transport = Transport::connect(options).await?;
            let name = hear_start(&mut transport).await?;
            Ok::<_, Error>((transport, name))
        };
        let late = |_| Error::Connection(format!("timed out after {:?}", options.deadline));
        let (mut transport, name) = tokio::time::timeout(options.deadline, hear)
            .await
            .map_err(late)??;
        if expected.is_none() || expected == name.as_deref() {
            let login =
                tokio::time::timeout(options.deadline, log_in(&mut transport, options)).await;
            if let Ok(Ok(frame_size)) = login {
                Self {
                    transport,
                    frame_size,
                    cluster_name: None,
                    returning: None,
                }
                .close()
                .await;
            }
        }
        Ok(name)
    }
}
