//! The web console. It renders pages on the server from what one watcher has read, and sends every
//! write through the gate.
//!
//! `server` accepts a connection. `routes` sends each request through the layers in `middleware`,
//! and then to a function in `pages`. Those functions block, each on a thread of its own.
//!
//! Imports go one way. A module uses only its own row and the rows below it:
//!
//! | Job | Modules |
//! |---|---|
//! | HTTP | `server`, `routes`, `middleware` |
//! | Screens | `pages` |
//! | HTML | `reply`, `layout`, `explanation`, `journey`, `listing`, `fields`, `widgets` |
//! | What one user may see and do | `vhost_view`, `request` |
//! | What all requests share | `state`, `feed`, `sessions`, `throttle`, `security` |
//! | Values | `problem`, `advice`, `notice`, `link`, `params` |
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

mod advice;
mod explanation;
mod feed;
mod fields;
mod journey;
mod layout;
mod link;
mod listing;
mod middleware;
mod notice;
mod pages;
mod params;
mod problem;
mod reply;
mod request;
mod routes;
pub(crate) mod security;
pub(crate) mod server;
mod sessions;
pub(crate) mod state;
mod throttle;
mod vhost_view;
mod widgets;
