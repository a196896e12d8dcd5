//! Sends one message, or a batch until its end or until something stops it.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, watch};
use unrouted_broker::gate::{Gate, GateError, Publishing};
use unrouted_core::Name;
use unrouted_core::phrase::count;

use super::Outgoing;
use super::answers::{self, Answers, Pending};
use super::lines::Lines;
use crate::exit::{self, Exit};
use crate::render::verdict::of_cluster;
use crate::render::{self, Format};
use crate::source::Source;

/// How many answers may be awaited at once.
const AHEAD: usize = 4096;
/// How often a batch that is waiting looks for a freeze.
const FREEZE_CHECK: Duration = Duration::from_millis(200);

pub(super) async fn single(
    gate: Gate,
    vhost: Name,
    one: Outgoing,
    source: &Source,
    format: Format,
) -> Result<Exit> {
    let Outgoing {
        message, headers, ..
    } = one;
    let act = format!(
        "publish to exchange {} with key {}",
        Name::from(&*message.exchange),
        Name::from(&*message.routing_key)
    );
    let mut publishing = gate.publish(&vhost, act, true).await?;
    let receipt = match publishing.send(&vhost, message, &headers).await {
        Ok(receipt) => receipt,
        Err(error) => {
            publishing.finish(Some(error.to_string())).await?;
            return Err(error.into());
        }
    };
    let (sent, pending) = mpsc::channel(1);
    let _ = sent.try_send(Pending {
        line: None,
        vhost,
        headers,
        receipt,
    });
    drop(sent);
    let cluster = publishing.cluster_name();
    let answers = answers::write_all(
        pending,
        source,
        format,
        cluster.as_ref(),
        std::future::pending::<()>(),
    )
    .await;
    publishing.finish(None).await?;
    match answers.write_error {
        Some(error) => Err(error.into()),
        None => Ok(Exit::of(answers.not_confirmed() > 0, true)),
    }
}

/// Why a batch is stopped from outside.
#[derive(Clone)]
enum Halt {
    Interrupted,
    Frozen(String),
    /// The journal cannot be read, so a freeze would go unseen.
    NoJournal(String),
}

impl From<GateError> for Halt {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Refused(why) => Self::Frozen(why),
            other => Self::NoJournal(other.to_string()),
        }
    }
}

/// How the handing over of lines ended.
enum Fed {
    Everything,
    Stopped,
    Failed(anyhow::Error),
}

/// One line, as the reading thread passes it on.
struct Read {
    /// `None` if the fault is not that of one line.
    line: Option<usize>,
    next_line: usize,
    outgoing: Result<Outgoing>,
}

/// Where a batch stopped, and why.
struct Stop {
    line: usize,
    cause: anyhow::Error,
    exit: Exit,
}

pub(super) async fn batch(
    gate: Gate,
    vhost: Name,
    lines: Lines,
    source: &Source,
    format: Format,
) -> Result<Exit> {
    let name = lines.name().to_owned();
    let start_line = lines.start_line;
    let is_file = lines.is_file;
    let mut act = format!("publish the messages in {name}");
    if start_line > 1 {
        act += &format!(" from line {start_line}");
    }
    let mut publishing = gate.publish(&vhost, act, false).await?;
    let cluster = publishing.cluster_name();
    let brake = publishing.brake();
    let halt = watch::Sender::new(None);
    let halted = async || drop(halt.subscribe().wait_for(Option::is_some).await);
    let halt_for = |cause: Halt| {
        halt.send_modify(|first| {
            first.get_or_insert(cause);
        });
    };
    let mut next_line = start_line;

    let (sent, pending) = mpsc::channel(AHEAD);
    let feed_until_halted = async {
        let sent = sent;
        tokio::select! {
            biased;
            () = halted() => Fed::Stopped,
            () = sent.closed() => Fed::Stopped,
            fed = feed(&mut publishing, &vhost, lines, &sent, &mut next_line) => fed.map_or_else(Fed::Failed, |()| Fed::Everything),
        }
    };
    let on_signals = async {
        exit::interruption().await;
        brake.stop_sending("the batch was interrupted");
        halt_for(Halt::Interrupted);
        render::remark(
            "stopping",
            "waiting for the broker's answers to what was sent. Interrupt again to stop at once.",
        );
        exit::interruption().await;
        brake.stop_waiting("the batch was interrupted before the answer came");
        std::future::pending::<Infallible>().await
    };
    let on_freeze = async {
        let error = loop {
            tokio::time::sleep(FREEZE_CHECK).await;
            if let Err(error) = brake.check_freeze() {
                break error;
            }
        };
        brake.stop_sending(&error.to_string());
        halt_for(error.into());
        std::future::pending::<Infallible>().await
    };
    let write_answers = answers::write_all(pending, source, format, cluster.as_ref(), halted());
    let (fed, mut answers) = tokio::select! {
        // The signals come first, so that they are caught before anything is sent.
        biased;
        never = on_signals => match never {},
        never = on_freeze => match never {},
        both = async { tokio::join!(feed_until_halted, write_answers) } => both,
    };

    let mut halt = halt.borrow().clone();
    // A send that met a freeze has only failed.
    if let (None, Fed::Failed(_)) = (&halt, &fed) {
        halt = brake.check_freeze().err().map(Halt::from);
    }
    let stop = Stop::find(fed, halt, &mut answers, next_line, is_file);
    let cut_short = stop.as_ref().map(|stop| {
        format!(
            "line {} and those after it were not sent: {:#}",
            stop.line, stop.cause
        )
    });
    let recorded = publishing.finish(cut_short).await;
    let mut printed = Ok(());
    if format == Format::Text {
        let unfinished = if stop.is_some() {
            " The batch stopped early."
        } else {
            ""
        };
        printed = render::print(|out| {
            writeln!(
                out,
                "{}{unfinished}{}",
                answers.summary(),
                of_cluster(cluster.as_ref())
            )
        });
    }
    let exit = match stop {
        Some(stop) => stop.report(&name, start_line, &answers),
        None => Exit::of(answers.not_confirmed() > 0, true),
    };
    recorded?;
    answers.write_error.map_or(printed, Err)?;
    Ok(exit)
}

/// Hands every line to the publisher. Wherever it is dropped, `next_line` is the first that was not handed over.
async fn feed(
    publishing: &mut Publishing,
    default_vhost: &Name,
    lines: Lines,
    sent: &mpsc::Sender<Pending>,
    next_line: &mut usize,
) -> Result<()> {
    let mut reads = read_in_background(lines);
    while let Some(read) = reads.recv().await {
        *next_line = read.line.unwrap_or(*next_line);
        let Outgoing {
            line,
            vhost,
            message,
            headers,
            ..
        } = read.outgoing?;
        let vhost = vhost.unwrap_or_else(|| default_vhost.clone());
        let place = sent.reserve().await?;
        let receipt = publishing.send(&vhost, message, &headers).await?;
        place.send(Pending {
            line,
            vhost,
            headers,
            receipt,
        });
        *next_line = read.next_line;
    }
    Ok(())
}

/// On a thread of its own, since waiting for a pipe must not stop the heartbeats.
fn read_in_background(mut lines: Lines) -> mpsc::Receiver<Read> {
    let (sender, reads) = mpsc::channel(AHEAD);
    std::thread::spawn(move || {
        while let Some(next) = lines.next().transpose() {
            let (line, outgoing) = match next {
                Ok((number, outgoing)) => (Some(number), outgoing),
                Err(error) => (None, Err(error)),
            };
            let is_last = outgoing.is_err();
            if sender
                .blocking_send(Read {
                    line,
                    next_line: lines.next_line(),
                    outgoing,
                })
                .is_err()
                || is_last
            {
                return;
            }
        }
    });
    reads
}

impl Stop {
    /// `None` if every line was sent.
    fn find(
        fed: Fed,
        halt: Option<Halt>,
        answers: &mut Answers,
        next_line: usize,
        is_file: bool,
    ) -> Option<Self> {
        let unsent = answers.first_unsent.take();
        let line = unsent.as_ref().map_or(next_line, |(line, _)| *line);
        // Ctrl-C also stops whatever writes to a pipe, whose end is then not the end of the batch.
        let may_be_cut = !is_file && matches!(halt, Some(Halt::Interrupted));
        if matches!(fed, Fed::Everything) && unsent.is_none() && !may_be_cut {
            return None;
        }
        let cause = match (halt, unsent, fed) {
            (Some(Halt::Frozen(why)), ..) => {
                return Some(Self {
                    line,
                    cause: anyhow!(why),
                    exit: Exit::Refused,
                });
            }
            (Some(Halt::Interrupted), ..) => anyhow!("the batch was interrupted"),
            (Some(Halt::NoJournal(why)), ..) | (None, Some((_, why)), _) => anyhow!(why),
            (None, None, Fed::Failed(error)) => error,
            (None, None, _) => anyhow!("the answers cannot be written"),
        };
        Some(Self {
            line,
            cause,
            exit: Exit::CouldNotRun,
        })
    }

    fn report(self, name: &str, start_line: usize, answers: &Answers) -> Exit {
        let line = self.line;
        let error = self.cause.context(format!(
            "{name}, line {line} and those after it were not sent"
        ));
        if self.exit == Exit::Refused {
            render::remark("refused", format_args!("{error:#}"));
        } else {
            exit::report(&error);
        }
        if answers.not_confirmed() > 0 {
            let earlier = count(answers.not_confirmed(), "earlier line");
            let words = format_args!(
                "{earlier} got no confirm, as the answers show. Resuming does not repeat them."
            );
            render::remark("note", words);
        }
        if line > start_line {
            render::remark(
                "resume",
                format_args!("run the same command on the same lines, with --start-line {line}"),
            );
        }
        self.exit
    }
}
