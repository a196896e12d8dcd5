//! The web console. It renders pages on the server from what each connection's watcher has read,
//! and sends every write through the gate.
//!
//! `server` accepts a browser. `routes` sends each request through the layers in `middleware`, and
//! `handler` then calls a function in `pages`. Those functions block, each on a thread of its own.
//!
//! Imports go one way. A module uses only its own row and the rows below it:
//!
//! | Job | Modules |
//! |---|---|
//! | HTTP | `server`, `routes`, `middleware`, `handler` |
//! | Screens | `pages` |
//! | HTML | `reply`, `layout`, `alerts`, `explanation`, `journey`, `message`, `listing`, `fields`, `widgets` |
//! | What one user may see and do | `question`, `vhost_view`, `request` |
//! | What all requests share | `state`, `connection`, `feed`, `sessions`, `sent_forms`, `throttle`, `security` |
//! | Values | `answer`, `replay_job`, `problem`, `advice`, `notice`, `prose`, `link`, `params` |
//!
//! Two rules hold for every page:
//!
//! - It can be fetched again with a GET, also if it answers a form. The browser does that every few
//!   seconds and updates all of it, so no page has to say which of its parts can change.
//! - A form acts once. Its answer is kept, and the same form gets that answer again.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

mod advice;
mod alerts;
mod answer;
pub(crate) mod connection;
mod explanation;
mod feed;
mod fields;
mod handler;
mod journey;
mod layout;
mod link;
mod listing;
mod message;
mod middleware;
mod notice;
mod pages;
mod params;
mod problem;
mod prose;
mod question;
mod replay_job;
mod reply;
mod request;
mod routes;
pub(crate) mod security;
mod sent_forms;
pub(crate) mod server;
mod sessions;
pub(crate) mod state;
mod throttle;
mod vhost_view;
mod widgets;
