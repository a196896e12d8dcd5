//! Asks every connection the same question, side by side.
//!
//! Each has a thread of its own, so one that is away, slow or large holds up no other.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use unrouted_core::Snapshot;
use unrouted_core::phrase::named;

use crate::exit::Exit;
use crate::render;
use crate::render::fleet::{Answer, Summary};
use crate::source::{NamedSource, Source};

/// After this long, the answers that are in are shown on stderr, while others are awaited.
const PATIENCE: Duration = Duration::from_secs(3);
/// As much as the main thread has, on which a single connection is read.
const STACK_BYTES: usize = 8 << 20;

/// Returns the answers with the worst first.
pub(crate) fn ask_all<R: Summary + Send + 'static>(
    sources: Vec<NamedSource>,
    ask: impl AsyncFn(Source) -> Result<(Exit, R)> + Send + Sync + 'static,
) -> Result<Vec<Answer<R>>> {
    let names = sources.iter().map(|it| it.name.clone()).collect();
    let ask = Arc::new(ask);
    let (send, receive) = mpsc::channel();
    let mut threads = Vec::new();
    for NamedSource { name, source } in sources {
        let (send, ask) = (send.clone(), Arc::clone(&ask));
        threads.push(spawn(async move || {
            let result = async { ask(source?).await }.await;
            // Nobody listens only if the command has failed already.
            let _ = send.send(Answer { name, result });
        })?);
    }
    drop(send);
    let mut answers = gather(names, &receive);
    for thread in threads {
        join(thread);
    }
    answers.sort_by_key(|it| {
        (
            Reverse(rank(it.exit())),
            Reverse(it.weight()),
            it.name.clone(),
        )
    });
    Ok(answers)
}

/// Runs the work on a new thread, with a runtime of its own.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let thread = thread::Builder::new().stack_size(STACK_BYTES);
    Ok(thread.spawn(move || runtime.block_on(work()))?)
}

/// Does the blocking work for each item on a thread of its own. The results keep their order.
pub(crate) fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|it| scope.spawn(|| work(it))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

/// A panic goes on in the caller, so that the thread's connection is never just left out.
pub(crate) fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

fn gather<R: Summary>(
    mut awaited: BTreeSet<String>,
    receive: &mpsc::Receiver<Answer<R>>,
) -> Vec<Answer<R>> {
    let deadline = Instant::now() + PATIENCE;
    let mut answers = Vec::new();
    loop {
        match receive.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(answer) => answers.push(answer),
            Err(RecvTimeoutError::Disconnected) => return answers,
            Err(RecvTimeoutError::Timeout) => break,
        }
    }
    let show = |answer: &Answer<R>| render::remark(&answer.shown_name(), answer.verdict());
    for answer in &answers {
        awaited.remove(&answer.name);
        show(answer);
    }
    if !awaited.is_empty() {
        let names = awaited.iter().map(|name| format!("{name:?}"));
        render::remark("waiting", format!("for {}", named("connection", names)));
    }
    answers.extend(receive.iter().inspect(show));
    answers
}

/// The exit code of the worst answer.
pub(crate) fn exit<R: Summary>(answers: &[Answer<R>]) -> Exit {
    let exits = answers.iter().map(Answer::exit);
    exits
        .max_by_key(|exit| rank(*exit))
        .unwrap_or(Exit::CouldNotRun)
}

/// A known fault is worse than a broker that is away, and that is worse than a gap.
fn rank(exit: Exit) -> u8 {
    match exit {
        Exit::Success => 0,
        Exit::Incomplete => 1,
        Exit::CouldNotRun | Exit::Refused => 2,
        Exit::Fault => 3,
    }
}

/// Whether two connections seem to lead to one cluster, by different addresses. Its
/// links would then be followed twice. Only the vhosts that both have are compared, since two
/// accounts may see different ones.
pub(crate) fn looks_the_same(left: &Snapshot, right: &Snapshot) -> bool {
    let mut vhosts = left.vhosts.iter();
    left.cluster == right.cluster
        && left.members == right.members
        && vhosts.all(|(name, vhost)| {
            let twin = right.vhosts.get(name);
            twin.is_none_or(|twin| twin.exchanges.keys().eq(vhost.exchanges.keys()))
        })
}
