//! Node access through a command that ends in `rabbitmqctl`.
//!
//! The script prints compressed pages and returns only `ok`: formatting a large value costs rabbitmqctl
//! gigabytes, and inside a pod that counts against the broker's own memory limit.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;
use unrouted_core::live::LiveError;
use unrouted_core::phrase::excerpt;
use unrouted_core::term::Term;

use super::{GRACE, Sink, script};
use crate::Error;

const MARK: &str = "unrouted-page:";
const EMIT: &str = "MustPack = true, Emit = fun(Out) -> io:put_chars([\"\\nunrouted-page:\", base64:encode(Out), \"\\n\"]) end,\n";
const LONGEST_LINE: u64 = 512 << 20;
/// How much of the command's other output is kept to explain a failure.
const KEPT: usize = 16 << 10;

#[derive(Clone)]
pub struct Ctl {
    program: String,
    arguments: Vec<String>,
}

/// The arguments may hold `--erlang-cookie`.
impl fmt::Debug for Ctl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ctl")
            .field("program", &self.program)
            .finish_non_exhaustive()
    }
}

impl Ctl {
    /// Splits a command as a shell would. It is run without one.
    pub fn parse(command: &str) -> Result<Self, Error> {
        let bad = |cause: String| {
            Error::new(
                cause,
                "Give a command such as 'kubectl exec rabbitmq-0 -- rabbitmqctl'.",
            )
        };
        let mut words = shell_words::split(command)
            .map_err(|error| bad(format!("the --ctl command cannot be split: {error}")))?
            .into_iter();
        Ok(Self {
            program: words
                .next()
                .ok_or_else(|| bad("the --ctl command is empty".into()))?,
            arguments: words.collect(),
        })
    }

    pub(crate) fn words(&self) -> Vec<String> {
        [&self.program]
            .into_iter()
            .chain(&self.arguments)
            .cloned()
            .collect()
    }

    pub(super) async fn run(
        &self,
        payload: &[u8],
        timeout: Duration,
        sink: Sink<'_>,
    ) -> Result<(), Error> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .arg("eval")
            .arg(expression(payload));
        // Our variables may hold passwords, and are none of the command's business.
        for (name, _) in std::env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"UNROUTED_"))
        {
            command.env_remove(name);
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let cannot_run = |error| {
            Error::new(
                format!("cannot run `{}`: {error}", self.program),
                "Check --ctl, and that the program is on the PATH.",
            )
        };
        let mut child = command.spawn().map_err(cannot_run)?;
        let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(LiveError::Unfinished.into());
        };
        let complaints = tokio::spawn(beginning(stderr));
        let silent = |_| {
            let advice = "Check that the command works by hand and asks for no password, or raise --timeout.";
            Error::new(
                format!(
                    "`{}` timed out: no output for {}",
                    self.program,
                    humantime::format_duration(timeout + GRACE)
                ),
                advice,
            )
        };

        let (mut stdout, mut line, mut chatter) =
            (BufReader::new(stdout), Vec::new(), String::new());
        loop {
            line.clear();
            let mut bounded = (&mut stdout).take(LONGEST_LINE);
            let read =
                tokio::time::timeout(timeout + GRACE, bounded.read_until(b'\n', &mut line)).await;
            if read.map_err(silent)?.map_err(cannot_run)? == 0 {
                break;
            }
            match line
                .trim_ascii()
                .strip_prefix(MARK.as_bytes())
                .filter(|_| line.ends_with(b"\n"))
            {
                Some(page) => sink(
                    &BASE64_STANDARD
                        .decode(page)
                        .map_err(|_| LiveError::Unfinished)?,
                )?,
                None if chatter.len() < KEPT && !line.starts_with(MARK.as_bytes()) => {
                    chatter += &String::from_utf8_lossy(&line)
                }
                None => {}
            }
        }
        let status = tokio::time::timeout(timeout + GRACE, child.wait())
            .await
            .map_err(silent)?
            .map_err(cannot_run)?;
        if status.success() {
            return Ok(());
        }
        // A shared ssh connection can keep the pipe open after the command has gone.
        let complaints = tokio::time::timeout(GRACE, complaints)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        Err(self.failure(status, &(complaints + &chatter)))
    }

    fn failure(&self, status: std::process::ExitStatus, output: &str) -> Error {
        let said = output
            .lines()
            .filter(|line| !line.trim().is_empty())
            .take(3)
            .collect::<Vec<_>>()
            .join(" ");
        let (cause, advice) =
            if output.contains("TCP connection succeeded but Erlang distribution failed") {
                (
                    "the node refused rabbitmqctl's Erlang cookie".into(),
                    "Run the command as the broker's own user, or with its cookie.",
                )
            } else if output.contains("unable to perform an operation on node") {
                (
                    excerpt(said.split(". Please see").next().unwrap_or(&said), 200),
                    "Check that the node is running, or name another with `-n` in --ctl.",
                )
            } else {
                (
                    excerpt(&said, 300),
                    "Check that the same command followed by `status` works by hand.",
                )
            };
        Error::new(
            format!("`{}` failed ({status}): {cause}", self.program),
            advice,
        )
    }
}

/// Reads to the end, so that the command never blocks on a full pipe, and keeps the start.
async fn beginning(mut stream: impl AsyncRead + Unpin) -> String {
    let mut kept = Vec::new();
    let _ = (&mut stream).take(KEPT as u64).read_to_end(&mut kept).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&kept).into_owned()
}

/// One argument that means the same whether or not a shell reads it on the way, as one does behind ssh.
/// To Erlang the two `%'` are comments; to a shell they quote what stands between them.
fn expression(payload: &[u8]) -> String {
    let relay = format!("{EMIT}{}.", script::RELAY);
    let packed = BASE64_STANDARD.encode(
        Term::tuple([Term::binary(relay.as_bytes()), Term::binary(payload)]).encode_compressed(),
    );
    format!(
        "%'\n{{Text, Data}} = binary_to_term(base64:decode(\"{packed}\")), \
         {{ok, Script}} = erl_parse:parse_exprs(element(2, erl_scan:string(binary_to_list(Text)))), \
         erl_eval:exprs(Script, [{{list_to_atom(\"Payload\"), Data}}]), ok. %'"
    )
}
