//! Evaluates Erlang on a lab's node.
//!
//! Each run of rabbitmqctl starts an Erlang VM, which takes more than a CPU second. erl_call is a
//! small C program that comes with Erlang, and does the same job in milliseconds.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::AsyncWriteExt;

use crate::node::Node;

impl Node {
    /// Evaluates Erlang expressions, which end with a full stop, and returns the printed value.
    ///
    /// Like `rabbitmqctl eval`, it fails on an exception and on the value `{error, _}`.
    pub async fn eval(&self, expressions: &str) -> Result<String> {
        let Some(answer) = self.erl_call(expressions).await? else {
            // erl_call cannot be used here, so fall back to the slower rabbitmqctl.
            let printed = self.ctl(&["eval", expressions]).await?;
            return Ok(printed.trim().to_owned());
        };
        // The first word of the script's text says whether the expressions succeeded.
        match decode(&answer)?.split_once(' ') {
            Some(("value", value)) => Ok(value.to_owned()),
            Some(("failure", reason)) => bail!("Erlang code failed on {}: {reason}", self.name),
            _ => bail!("{} gave the unknown answer {answer:?}", self.name),
        }
    }

    /// Runs `eval.erl`, and returns what erl_call prints.
    ///
    /// `None` means that erl_call is missing or cannot reach the node.
    async fn erl_call(&self, expressions: &str) -> Result<Option<String>> {
        // erl_call cannot use TLS.
        if self.tls_ports.is_some() {
            return Ok(None);
        }
        let script = format!(
            "Encoded = \"{}\",\n{}",
            BASE64_STANDARD.encode(expressions),
            include_str!("eval.erl")
        );
        // `-R` lets the node choose a name for the caller, and `-e` reads the script from stdin.
        // The cookie comes from the folder that the script sets as HOME.
        let mut child = tokio::process::Command::new("sh")
            .arg(self.folder.join("erl_call"))
            .args(["-address", &self.dist_address(), "-R", "-e"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // If erl_call has ended already, its exit status says so.
            let _ = stdin.write_all(script.as_bytes()).await;
        }
        let output = child.wait_with_output().await?;
        if !output.status.success() {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned()))
    }
}

/// Reads the text that `eval.erl` returns. erl_call prints it as `{ok, "BASE64"}`.
fn decode(answer: &str) -> Result<String> {
    let encoded = answer
        .trim()
        .strip_prefix("{ok, \"")
        .and_then(|rest| rest.strip_suffix("\"}"))
        .with_context(|| format!("erl_call gave the unknown answer {answer:?}"))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}
