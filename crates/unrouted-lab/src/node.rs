//! One node of a lab: its addresses, and ways to talk to it.
//!
//! A lab is a throwaway RabbitMQ cluster on loopback. epmd is Erlang's name server, and Erlang
//! distribution is the protocol between nodes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::options::Options;
use crate::ports::ReservedPorts;

const BOOT_TIMEOUT: Duration = Duration::from_secs(180);
const API_TIMEOUT: Duration = Duration::from_secs(180);

/// A RabbitMQ node that a lab has started. All its ports are on 127.0.0.1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// The Erlang node name, such as `rabbit-0@localhost`.
    pub name: String,
    pub amqp_port: u16,
    /// The port of the management API.
    pub http_port: u16,
    /// The port of Erlang distribution.
    pub dist_port: u16,
    pub prometheus_port: u16,
    /// With TLS: the port of AMQP, then the port of the management API.
    pub tls_ports: Option<(u16, u16)>,
    /// The port of the lab's own epmd, which all its nodes share.
    pub epmd_port: u16,
    pub(crate) folder: PathBuf,
}

/// Encodes a name as one segment of a URL's path.
pub(crate) fn path_segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl Node {
    /// Chooses the node's name, folder and ports. Nothing is written or started.
    pub(crate) fn new(
        lab_folder: &Path,
        number: usize,
        epmd_port: u16,
        ports: &mut ReservedPorts,
        options: &Options,
    ) -> Result<Self> {
        let tls_ports = match options.tls {
            Some(_) => Some((ports.reserve()?, ports.reserve()?)),
            None => None,
        };
        Ok(Self {
            name: format!("rabbit-{number}@localhost"),
            amqp_port: ports.reserve()?,
            http_port: ports.reserve()?,
            dist_port: ports.reserve()?,
            prometheus_port: ports.reserve()?,
            tls_ports,
            epmd_port,
            folder: lab_folder.join(format!("rabbit-{number}")),
        })
    }

    /// The id that tells this node's lab from other labs on the machine.
    pub fn lab_id(&self) -> String {
        let lab_folder = self.folder.parent().and_then(Path::file_name);
        lab_folder.unwrap_or_default().to_string_lossy().into()
    }

    /// The URL of the management API, with the login of `guest`.
    pub fn api_url(&self) -> String {
        format!("http://guest:guest@127.0.0.1:{}", self.http_port)
    }

    /// The AMQP URI, with the login of `guest`.
    pub fn amqp_uri(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}", self.amqp_port)
    }

    /// The host and port of Erlang distribution.
    pub fn dist_address(&self) -> String {
        format!("127.0.0.1:{}", self.dist_port)
    }

    /// The file that holds the Erlang cookie.
    pub fn cookie_file(&self) -> PathBuf {
        self.folder.join(".erlang.cookie")
    }

    /// A script that runs rabbitmqctl against this node.
    pub fn ctl_path(&self) -> PathBuf {
        self.folder.join("rabbitmqctl")
    }

    /// The file that gets everything that the server prints.
    pub(crate) fn output_file(&self) -> PathBuf {
        self.folder.join("output")
    }

    /// Runs rabbitmqctl and returns what it prints.
    pub async fn ctl(&self, arguments: &[&str]) -> Result<String> {
        let output = tokio::process::Command::new("sh")
            .arg(self.ctl_path())
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "rabbitmqctl {} failed on {}: {stdout}{stderr}",
            arguments[0],
            self.name
        );
        Ok(stdout.into_owned())
    }

    /// Calls the management API as `guest`. An answer that is not JSON becomes `null`.
    pub async fn api(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let url = format!("{}/api/{path}", self.api_url());
        let mut request = http_client()?.request(method.parse()?, url);
        if let Some(body) = &body {
            request = request.json(body);
        }
        let response = request.send().await?;
        let status = response.status();
        let text = response.text().await?;
        ensure!(
            status.is_success(),
            "{method} /api/{path} failed with {status}: {text}. Check the request, and the node's \
             log"
        );
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// Creates a vhost in which `guest` may do anything.
    pub async fn add_vhost(&self, vhost: &str) -> Result<()> {
        let vhost = path_segment(vhost);
        self.api("PUT", &format!("vhosts/{vhost}"), Some(json!({})))
            .await?;
        let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
        let permissions = format!("permissions/{vhost}/guest");
        self.api("PUT", &permissions, Some(everything)).await?;
        Ok(())
    }

    /// The process id of the node's Erlang VM.
    pub fn pid(&self) -> Result<i32> {
        let text = fs::read_to_string(self.folder.join("pid"))?;
        Ok(text.trim().parse()?)
    }

    /// Sends a signal by name, such as `SIGSTOP`.
    pub fn signal(&self, signal: &str) -> Result<()> {
        Ok(kill(Pid::from_raw(self.pid()?), signal.parse::<Signal>()?)?)
    }

    /// Waits until the node has booted. Fails with the server's output if it does not.
    pub(crate) async fn wait_until_ready(&self) -> Result<()> {
        let started = Instant::now();
        while !self.has_booted().await {
            let output = fs::read_to_string(self.output_file()).unwrap_or_default();
            // The shell says "not found" when the server or its Erlang is missing.
            let has_failed = output.contains("BOOT FAILED") || output.contains("not found");
            if has_failed || started.elapsed() > BOOT_TIMEOUT {
                let first_lines: Vec<&str> = output.lines().take(40).collect();
                bail!(
                    "node {} did not start, or took too long. It printed:\n{}\nIf this output \
                     shows a cause, fix it, and start the lab again",
                    self.name,
                    first_lines.join("\n")
                );
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn has_booted(&self) -> bool {
        // The AMQP port opens at the end of the boot. Before that, a call may find no node.
        let amqp_address = ("127.0.0.1", self.amqp_port);
        if TcpStream::connect(amqp_address).await.is_err() {
            return false;
        }
        // The call that boots RabbitMQ returns a moment after the node is ready. If RabbitMQ is
        // stopped in that moment, the call fails and ends the VM.
        let has_returned = "ok = rabbit:await_startup(120000), {started, _} = init:get_status().";
        self.eval(has_returned).await.is_ok()
    }
}

fn http_client() -> Result<reqwest::Client> {
    #[allow(deprecated, reason = "reqwest needs a provider, even for plain HTTP")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(API_TIMEOUT);
    Ok(builder.build()?)
}
