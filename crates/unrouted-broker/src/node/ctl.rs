//! Node access through a command that ends in `rabbitmqctl`.
//!
//! The command evaluates the *relay* (`relay.erl`), which starts a job on the cluster's members.
//! The *payload* tells it which job. The output comes back in encoded pieces, called *pages*.
//!
//! The relay prints its pages compressed, and returns only `ok`. Formatting a large value would
//! cost rabbitmqctl gigabytes, and inside a pod those count against the broker's own memory limit.

use std::fmt;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{ChildStdout, Command};
use unrouted_core::live::LiveError;
use unrouted_core::phrase::excerpt;
use unrouted_core::term::Term;

use super::lease::Lease;
use super::pages::{EXTRA_WAIT, PageSink};
use crate::error::{Error, ErrorKind};

/// Starts each line of output that holds a page, in base64.
const PAGE_PREFIX: &str = "unrouted-page:";
const LONGEST_LINE: u64 = 512 << 20;
/// How many bytes of the command's other output are kept, to explain a failure.
const KEPT_OUTPUT: usize = 16 << 10;

/// A command that runs rabbitmqctl, such as `kubectl exec rabbitmq-0 -- rabbitmqctl`.
#[derive(Clone)]
pub struct Ctl {
    program: String,
    arguments: Vec<String>,
    pub(super) lease: Lease,
}

/// Leaves the arguments out, because they may hold `--erlang-cookie`.
impl fmt::Debug for Ctl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ctl")
            .field("program", &self.program)
            .finish_non_exhaustive()
    }
}

impl Ctl {
    /// Splits a command into words as a shell would. The command is later run without a shell.
    pub fn parse(command: &str) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            Error::new(
                ErrorKind::InvalidAddress,
                format!("the command that runs rabbitmqctl {problem}"),
                "Give a command such as 'kubectl exec rabbitmq-0 -- rabbitmqctl'.",
            )
        };
        let mut words = shell_words::split(command).map_err(|error| {
            invalid(&format!("cannot be split into words: {error}")).caused_by(error)
        })?;
        if words.is_empty() {
            return Err(invalid("is empty"));
        }
        // Later errors quote the program, and a URL can hold a password.
        let scheme = words[0].split_once("://").map(|(scheme, _)| scheme);
        if scheme.is_some_and(|it| it.chars().all(char::is_alphabetic)) {
            return Err(invalid("starts with a URL"));
        }
        Ok(Self {
            program: words.remove(0),
            arguments: words,
            lease: Lease::default(),
        })
    }

    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = vec![self.program.clone()];
        words.extend_from_slice(&self.arguments);
        words
    }

    pub(super) async fn run(
        &self,
        relay: &str,
        payload: &[u8],
        timeout: Duration,
        sink: PageSink<'_>,
    ) -> Result<(), Error> {
        let timeout = timeout + EXTRA_WAIT;
        let began = tokio::time::Instant::now();
        let mut command = self.command(&expression(relay, payload, &self.lease));
        let mut child = command.spawn().map_err(|error| self.cannot_run(error))?;
        let stdout = child.stdout.take().ok_or(LiveError::Unfinished)?;
        let stderr = child.stderr.take().ok_or(LiveError::Unfinished)?;
        let stderr_reader = tokio::spawn(read_start_of(stderr));

        let other_output = self.read_pages(stdout, timeout, sink).await?;
        let status = self.within(timeout, child.wait()).await?;
        if status.success() {
            self.lease.renewed(began);
            return Ok(());
        }
        // A shared ssh connection can keep the pipe open after the command has ended.
        let error_output = match tokio::time::timeout(EXTRA_WAIT, stderr_reader).await {
            Ok(Ok(text)) => text,
            _ => String::new(),
        };
        Err(self.failure(status, &(error_output + &other_output)))
    }

    fn command(&self, expression: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .arg("eval")
            .arg(expression)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // Our environment variables may hold passwords, which the command does not need.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"UNROUTED_") {
                command.env_remove(name);
            }
        }
        command
    }

    /// Gives each page to `sink`, and returns the start of whatever else was printed.
    async fn read_pages(
        &self,
        stdout: ChildStdout,
        timeout: Duration,
        sink: PageSink<'_>,
    ) -> Result<String, Error> {
        let mut stdout = BufReader::new(stdout);
        let mut line = Vec::new();
        let mut other_output = String::new();
        loop {
            line.clear();
            let mut limited = (&mut stdout).take(LONGEST_LINE);
            let read_line = limited.read_until(b'\n', &mut line);
            if self.within(timeout, read_line).await? == 0 {
                return Ok(other_output);
            }
            match line.trim_ascii().strip_prefix(PAGE_PREFIX.as_bytes()) {
                Some(encoded) if line.ends_with(b"\n") => {
                    let page = BASE64_STANDARD.decode(encoded);
                    sink(&page.map_err(|_| LiveError::Unfinished)?)?;
                }
                // A line without its line break is a page that was cut off. We skip it: the caller
                // reports the failure when it finds that the job's last page is missing.
                Some(_) => {}
                None if other_output.len() < KEPT_OUTPUT => {
                    other_output += &String::from_utf8_lossy(&line);
                }
                None => {}
            }
        }
    }

    async fn within<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = io::Result<T>>,
    ) -> Result<T, Error> {
        let Ok(result) = tokio::time::timeout(timeout, work).await else {
            let timeout = humantime::format_duration(timeout);
            return Err(Error::new(
                ErrorKind::TimedOut,
                format!("`{}` timed out: no output for {timeout}", self.program),
                "Check that the command works when you run it by hand, and that it does not ask \
                 for a password.",
            ));
        };
        result.map_err(|error| self.cannot_run(error))
    }

    fn cannot_run(&self, error: io::Error) -> Error {
        // The value of a variable is left out, because it is often the Erlang cookie.
        let (program, advice) = match self.program.split_once('=') {
            Some((variable, _)) => (
                format!("{variable}=..."),
                "The command is not run by a shell. To set a variable, put `env` before it.",
            ),
            None => (
                self.program.clone(),
                "Check that the program is installed and on the PATH, and that you may run it.",
            ),
        };
        let message = format!("cannot run `{program}`: {error}");
        Error::new(ErrorKind::CtlFailed, message, advice).caused_by(error)
    }

    /// The error for a command that failed. rabbitmqctl's two most common messages run to dozens of
    /// lines, so they are shortened.
    fn failure(&self, status: ExitStatus, output: &str) -> Error {
        let failed = |cause: &str, advice: &str| {
            let message = format!("`{}` failed ({status}): {cause}", self.program);
            Error::new(ErrorKind::CtlFailed, message, advice)
        };
        if output.contains("TCP connection succeeded but Erlang distribution failed") {
            return failed(
                "the node refused rabbitmqctl's Erlang cookie, or its node name or TLS settings",
                "Run the command as the broker's own user, or with the broker's cookie. For the \
                 details, run it by hand with `status` at its end.",
            );
        }
        let lines = output.lines().filter(|line| !line.trim().is_empty());
        let start = lines.take(3).collect::<Vec<_>>().join(" ");
        if output.contains("unable to perform an operation on node") {
            let first_sentence = start.split(". Please see").next().unwrap_or(&start);
            return failed(
                &excerpt(first_sentence, 200),
                "Check that the node is running, or add `-n NODE` to the command to use another \
                 node.",
            );
        }
        let cause = if start.is_empty() {
            "it printed nothing".to_owned()
        } else {
            excerpt(&start, 300)
        };
        failed(
            &cause,
            "Check that the command works when you run it by hand with `status` at its end.",
        )
    }
}

/// Keeps the start of a stream. It reads to the end, so the writer never blocks on a full pipe.
async fn read_start_of(mut stream: impl AsyncRead + Unpin) -> String {
    let mut start = Vec::new();
    let mut limited = (&mut stream).take(KEPT_OUTPUT as u64);
    let _ = limited.read_to_end(&mut start).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&start).into_owned()
}

/// The argument of `rabbitmqctl eval`, which renews the lease, unpacks the relay and runs it.
///
/// It must mean the same whether or not a shell reads it on the way, as one does behind ssh. So it
/// starts and ends with `%'`. Erlang takes each as a comment, and a shell takes the two `'` as
/// quotes around the code.
fn expression(relay: &str, payload: &[u8], lease: &Lease) -> String {
    let relay = format!(
        "MustPack = true,\n\
         Emit = fun(Out) ->\n\
         io:put_chars([\"\\n{PAGE_PREFIX}\", base64:encode(Out), \"\\n\"]), next\n\
         end,\n\
         {relay}."
    );
    let parts = Term::tuple([
        Term::binary(relay.as_bytes()),
        Term::binary(payload),
        lease.watchdog(),
    ]);
    let packed = BASE64_STANDARD.encode(parts.encode_compressed());
    format!(
        "%'\n{{Text, Data, Dog}} = binary_to_term(base64:decode(\"{packed}\")), \
         is_pid(Dog) andalso node(Dog) =:= node() andalso erlang:send(Dog, renew), \
         {{ok, Tokens, _}} = erl_scan:string(binary_to_list(Text)), \
         {{ok, Script}} = erl_parse:parse_exprs(Tokens), \
         erl_eval:exprs(Script, [{{list_to_atom(\"Payload\"), Data}}]), ok. %'"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::script::{NodeJob, RELAY};

    #[tokio::test]
    async fn a_variable_in_place_of_the_program_is_explained_without_its_value() {
        let ctl = Ctl::parse("RABBITMQ_ERLANG_COOKIE=hunter2 rabbitmqctl").unwrap();
        let timeout = Duration::from_secs(1);
        let error = ctl
            .run("", &[], timeout, &mut |_| Ok(()))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("RABBITMQ_ERLANG_COOKIE=..."));
        assert!(!error.to_string().contains("hunter2"));
        assert!(error.advice().contains("`env`"));
    }

    #[test]
    fn the_largest_request_fits_into_one_argument_with_its_scripts() {
        // 64 KiB is the limit of `NodeAccess::largest_request`. The bytes are random, so that they
        // cannot be compressed.
        let mut bytes = vec![0; 64 << 10];
        getrandom::fill(&mut bytes).unwrap();
        let request = Term::binary(&bytes[..]).encode();
        for job in [NodeJob::SecondLook(&request), NodeJob::Write(&request)] {
            let payload = job.payload(Duration::from_secs(1)).unwrap();
            // Linux allows 128 KiB in one argument.
            let expression = expression(RELAY, &payload, &Lease::default());
            assert!(expression.len() < 128 << 10, "{}", job.name());
        }
    }
}
