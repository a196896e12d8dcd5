//! Halves the CPU time of a node's boot, by loading its Erlang modules all at once.
//!
//! A node loads about a thousand modules while it boots. For each single load, the VM searches the
//! code path and copies its table of all functions. For a batch, it copies that table only once.
//! So the first node of each version saves a script that loads its modules, and later nodes run
//! that script before they start RabbitMQ. A node boots the same without the script, only slower.

use std::path::PathBuf;

use anyhow::Result;

use crate::install::{Server, lab_home};
use crate::node::Node;

/// The environment variable that gives a node the path of the script.
pub(crate) const SCRIPT_VARIABLE: &str = "UNROUTED_PRELOAD";

/// The VM flags that run the script, if it exists, and then start RabbitMQ.
///
/// rabbitmq-server splits flags at spaces, so the path cannot stand here.
pub(crate) fn vm_flags() -> String {
    format!("-eval file:eval(os:getenv(\"{SCRIPT_VARIABLE}\")) -s rabbit boot")
}

pub(crate) fn script_path(server: &Server) -> Result<PathBuf> {
    Ok(lab_home()?.join(format!("preload-{}.erl", server.version())))
}

/// Saves the script for this version, unless it exists. The node must have just booted.
pub(crate) async fn save_script(node: &Node, server: &Server) -> Result<()> {
    if script_path(server)?.exists() {
        return Ok(());
    }
    // The rename keeps a node of another lab from reading half of the script.
    let save = format!(
        r#"Modules = [Module || {{Module, _}} <- code:all_loaded()],
           Script = io_lib:format("code:ensure_modules_loaded(~p).~n", [Modules]),
           Draft = filename:join(os:getenv("HOME"), "preload.erl"),
           ok = file:write_file(Draft, Script),
           ok = file:rename(Draft, os:getenv("{SCRIPT_VARIABLE}"))."#
    );
    node.eval(&save).await?;
    Ok(())
}
