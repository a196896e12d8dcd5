use unrouted_publisher::Properties;

#[derive(clap::Args)]
#[command(next_help_heading = "Properties")]
pub(super) struct PropertyOptions {
    /// Ask durable queues to keep it on disk
    #[arg(long, env = "UNROUTED_PERSISTENT", value_parser = clap::builder::BoolishValueParser::new())]
    persistent: bool,
    #[arg(long, env = "UNROUTED_CONTENT_TYPE", value_name = "TYPE", default_value = "text/plain")]
    content_type: String,
    #[arg(long, env = "UNROUTED_CONTENT_ENCODING", value_name = "ENCODING")]
    content_encoding: Option<String>,
    #[arg(long, env = "UNROUTED_PRIORITY", value_name = "0..255")]
    priority: Option<u8>,
    #[arg(long, env = "UNROUTED_CORRELATION_ID", value_name = "ID")]
    correlation_id: Option<String>,
    #[arg(long, env = "UNROUTED_REPLY_TO", value_name = "QUEUE")]
    reply_to: Option<String>,
    #[arg(long, env = "UNROUTED_EXPIRATION", value_name = "MILLISECONDS")]
    expiration: Option<u32>,
    #[arg(long, env = "UNROUTED_MESSAGE_ID", value_name = "ID")]
    message_id: Option<String>,
    #[arg(long, env = "UNROUTED_TIMESTAMP", value_name = "SECONDS")]
    timestamp: Option<u64>,
    #[arg(long = "type", env = "UNROUTED_TYPE", value_name = "TYPE")]
    message_type: Option<String>,
    #[arg(long, env = "UNROUTED_USER_ID", value_name = "NAME")]
    user_id: Option<String>,
    #[arg(long, env = "UNROUTED_APP_ID", value_name = "ID")]
    app_id: Option<String>,
}

impl From<PropertyOptions> for Properties {
    fn from(options: PropertyOptions) -> Self {
        let mut own = Self::default();
        (own.persistent, own.priority, own.timestamp) = (options.persistent, options.priority, options.timestamp);
        (own.content_type, own.content_encoding) = (Some(options.content_type), options.content_encoding);
        (own.correlation_id, own.reply_to, own.message_id) =
            (options.correlation_id, options.reply_to, options.message_id);
        (own.message_type, own.user_id, own.app_id) = (options.message_type, options.user_id, options.app_id);
        own.expiration = options.expiration.map(|milliseconds| milliseconds.to_string());
        own
    }
}
