//! Sorts a queue's dead letters and caught messages into groups, and sends them to where they
//! belong.
//!
//! A *look* takes every message and gives it back. A replay moves only what a look has shown, and
//! only to the queues that it has named.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use maud::{Markup, html};
use tokio::time::timeout;
use unrouted_broker::gate::{Action, ReplayOptions, Replayed};
use unrouted_core::Name;
use unrouted_core::plan::replay::{Group, ReplayRequest};

use super::replay_report;
use crate::console::answer::Detail;
use crate::console::fields::{self, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::link::PageLink;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::replay_job::ReplayJob;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::widgets;
use crate::fleet;

/// A job that ends so soon is answered at once, and not with its progress.
const SHORT_JOB: Duration = Duration::from_secs(2);
const MAX_REPLAYS_LABEL: &str = "Most replays of one message";
const RATE_LABEL: &str = "Most messages in a second";

pub(in crate::console) fn show(request: &PageRequest) -> PageResult {
    let queue = request.params().name("name");
    let subtitle = html! { "From queue " (widgets::queue(request, &queue)) };
    let body = html! {
        (widgets::back_to_queue(request, &queue))
        (widgets::heading("Replay", subtitle))
        (fields::writes_off_notice(request))
        (card(request, &queue))
    };
    Ok(HtmlPage::new(NavSection::Queues, "Replay", body).into())
}

/// The user's last look at this queue or replay from it, and the forms for the next.
pub(super) fn card(request: &PageRequest, queue: &Name) -> Markup {
    let job = job_to_show(request, queue);
    html! {
        section #replay .card {
            h2 { "Dead letters and caught messages" }
            @match &job {
                Some(job) if job.is_running() => { (progress(request, job)) }
                Some(job) => {
                    (result(request, job))
                    (look_form(request, queue, "Look again"))
                }
                None => {
                    (recorded_replay(request, queue))
                    (look_form(request, queue, "Look at the messages"))
                }
            }
        }
    }
}

fn job_to_show(request: &PageRequest, queue: &Name) -> Option<Arc<ReplayJob>> {
    let forms = &request.session()?.forms;
    forms.newest_replay(|job| job.vhost == request.vhost && job.options.request.source == *queue)
}

fn form_action(request: &PageRequest, queue: &Name) -> PageLink {
    request.link("/replay").with("name", queue)
}

fn look_form(request: &PageRequest, queue: &Name, label: &str) -> Markup {
    let params = request.params();
    html! {
        form #look .stack method="post" action=(form_action(request, queue)) {
            p {
                "A look sorts the messages into groups, and says where a replay would send each. "
                "It removes nothing. It takes each message and gives it back, which marks it as "
                "redelivered."
            }
            details open[params.has_non_empty("to") || params.has_non_empty("max-replays")] {
                summary { "Another target, and the limit of replays" }
                (fields::text(
                    params,
                    "to",
                    "Send all to this queue",
                    "By default, a dead letter goes back to the queue that it died in, and a \
                     caught message to its own exchange.",
                ))
                (fields::text(params, "max-replays", MAX_REPLAYS_LABEL, &format!(
                    "A message that has come back so often stays. By default {}.",
                    ReplayOptions::DEFAULT_MAX_REPLAYS
                )))
            }
            @if request.is_guarded() {
                (fields::reason(request, ReasonNeed::Required))
            }
            .actions {
                (fields::write_tokens(request))
                button #start-look disabled[request.is_recording()] { (label) }
            }
        }
    }
}

fn progress(request: &PageRequest, job: &ReplayJob) -> Markup {
    let doing = match job.options.apply {
        true => "Replaying",
        false => "Looking",
    };
    let action = form_action(request, &job.options.request.source);
    html! {
        form #progress .stack method="post" action=(action) data-changes-soon {
            @if let Some(progress) = job.progress() {
                p {
                    (doing) ": " (widgets::number(progress.done as usize)) " of "
                    (widgets::number(progress.total as usize)) " messages have been taken up."
                }
                progress value=(progress.done) max=(progress.total) aria-label=(doing) {}
            } @else {
                p { (doing) ": the console is reading the broker." }
            }
            p .muted { "This goes on if you close the page. It is safe to stop it at any point." }
            .actions {
                (fields::write_tokens(request))
                button #stop name="stop" value=(job.number) { "Stop" }
            }
        }
    }
}

fn result(request: &PageRequest, job: &ReplayJob) -> Markup {
    let Some(ending) = job.ending() else {
        return html! {};
    };
    html! {
        @match &ending.result {
            Err(problem) => { (problem.notice) }
            Ok(report) if report.applied => {
                (replay_report::summary(report, ending.time, job.options.count))
                (replay_report::groups(request, report, |_, _| html! {}))
            }
            Ok(report) => { (replay_form(request, job.number, report, ending.time)) }
        }
    }
}

fn replay_form(request: &PageRequest, look: u64, report: &Replayed, time: i64) -> Markup {
    let params = request.params();
    let sent_groups: Option<Vec<&Name>> = params.has("look").then(|| params.all("group").collect());
    let movable = report
        .groups
        .iter()
        .filter(|group| group.obstacle.is_none());
    let movable = movable.count();
    let checkbox = |index: usize, group: &Group| {
        let value = index.to_string();
        let mut sent = sent_groups.iter().flatten();
        // A newer look replaces this form, and must not choose what the user has left out here.
        let is_only_choice = sent_groups.is_none() && movable == 1;
        let is_chosen = is_only_choice || sent.any(|sent| **sent == *value);
        html! {
            @if group.obstacle.is_none() {
                label .check {
                    input type="checkbox" name="group" value=(value) checked[is_chosen];
                    "Replay this group"
                }
            }
        }
    };
    html! {
        // The key makes another look another form, so that no tick passes from one to the other.
        form #groups .stack data-key=(look) method="post"
            action=(form_action(request, &report.queue)) {
            (replay_report::summary(report, time, None))
            (replay_report::groups(request, report, checkbox))
            @if movable > 0 {
                input type="hidden" name="look" value=(look);
                (fields::text(params, "rate", RATE_LABEL, "By default there is no limit."))
                (fields::reason(request, ReasonNeed::Required))
                .actions {
                    (fields::write_tokens(request))
                    button #start-replay .primary disabled[request.is_recording()] {
                        "Replay the chosen groups"
                    }
                }
            }
        }
    }
}

fn recorded_replay(request: &PageRequest, queue: &Name) -> Markup {
    let Some(visit) = request.connection.recorded_visit() else {
        return html! {};
    };
    let is_of_queue = |look: &Replayed| look.vhost == request.vhost && look.queue == *queue;
    html! {
        @for (look, replay) in visit.replays.iter().filter(|(look, _)| is_of_queue(look)) {
            (Notice::new(Tone::Info, "This is a recording", "It shows a look at this queue, and \
                the replay that followed."))
            (replay_form(request, 0, look, visit.time))
            (replay_report::summary(replay, visit.time, None))
            (replay_report::groups(request, replay, |_, _| html! {}))
        }
    }
}

pub(in crate::console) fn submit(request: &PageRequest) -> FormResult {
    let params = request.params();
    let is_replay = params.has("look");
    request.require_vhost_permission_to(if is_replay {
        Action::Replay
    } else {
        Action::Get
    })?;
    let job = if params.has("stop") {
        let job = numbered_job(request, "stop")?;
        job.stop();
        job
    } else if is_replay {
        let look = numbered_job(request, "look")?;
        start(request, replay_options(&look, params)?)?
    } else {
        start(request, look_options(params)?)?
    };
    let waiting = async { timeout(SHORT_JOB, job.until_ended()).await };
    let _ = request.console.block_on(waiting);
    match job.ending().map(|ending| &ending.result) {
        // The page then still has the look, with the values of the refused form.
        Some(Err(problem)) => Err(problem.clone()),
        _ => Ok(Detail::Replay(job).into()),
    }
}

/// The user's job whose number is in the field.
fn numbered_job(request: &PageRequest, field: &str) -> Result<Arc<ReplayJob>, Problem> {
    let number = fields::read_number(request.params(), field, field)?;
    let is_wanted = |job: &ReplayJob| Some(job.number) == number && job.vhost == request.vhost;
    let session = request.session().ok_or_else(Problem::only_a_recording)?;
    session.forms.newest_replay(is_wanted).ok_or_else(|| {
        let text =
            "The console no longer has what this form was about. Look at the messages again.";
        Problem::new(StatusCode::GONE, "Nothing was changed", text)
    })
}

fn look_options(params: &Params) -> Result<ReplayOptions, Problem> {
    let max_replays: Option<NonZeroU64> =
        fields::read_number(params, "max-replays", MAX_REPLAYS_LABEL)?;
    let to_queue = fields::read_name(params, "to", "the queue's name")?;
    Ok(ReplayOptions {
        request: ReplayRequest {
            source: params.name("name"),
            to_queue: (!to_queue.is_empty()).then_some(to_queue),
            max_replays: max_replays
                .unwrap_or(ReplayOptions::DEFAULT_MAX_REPLAYS)
                .get(),
            keeps_examples: true,
            ..ReplayRequest::default()
        },
        apply: false,
        count: None,
        rate: None,
        window: ReplayOptions::DEFAULT_WINDOW,
    })
}

fn replay_options(look: &ReplayJob, params: &Params) -> Result<ReplayOptions, Problem> {
    let mut chosen = Vec::new();
    if let Some(Ok(report)) = look.ending().map(|ending| &ending.result)
        && !report.applied
    {
        for (index, group) in report.groups.iter().enumerate() {
            let is_ticked = params.all("group").any(|it| *it == *index.to_string());
            if is_ticked && group.obstacle.is_none() {
                chosen.push(group.clone());
            }
        }
    }
    if chosen.is_empty() {
        return Err(Problem::bad_request(
            "No group is chosen. Tick the groups that you want to replay.",
        ));
    }
    let mut options = look.options.clone();
    options.apply = true;
    // Messages that have come since the look stay.
    options.count = Some(chosen.iter().map(|group| group.count).sum());
    options.rate = fields::read_number(params, "rate", RATE_LABEL)?;
    options.request.only_groups = Some(chosen);
    options.request.keeps_examples = false;
    Ok(options)
}

fn start(request: &PageRequest, options: ReplayOptions) -> Result<Arc<ReplayJob>, Problem> {
    let gate = request.gate()?;
    let console = Arc::clone(&request.console);
    let connection = Arc::clone(&request.connection);
    let Ok(running) = Arc::clone(&console.running_requests).try_read_owned() else {
        return Err(Problem::bad_request(
            "The console is stopping, so nothing was changed.",
        ));
    };
    let job = Arc::new(ReplayJob::new(request.vhost.clone(), options));
    let own_job = Arc::clone(&job);
    // With a runtime of its own, a fast replay delays no page.
    fleet::spawn(async move || {
        let mut is_stopping = console.is_stopping.subscribe();
        let shutdown = async { drop(is_stopping.wait_for(|is_stopping| *is_stopping).await) };
        own_job.run(gate, shutdown).await;
        connection.feed.note_moved_messages();
        drop(running);
    })?;
    Ok(job)
}
