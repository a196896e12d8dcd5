//! One node of a lab: its files, its ports, and ways to talk to it.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Options, Server, Store};

const BOOT_TIME: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    pub name: String,
    pub amqp_port: u16,
    pub http_port: u16,
    pub dist_port: u16,
    pub prometheus_port: u16,
    /// With TLS: the ports of AMQP and of the API.
    pub tls_ports: Option<(u16, u16)>,
    pub epmd_port: u16,
    pub(crate) folder: PathBuf,
}

/// A free port below the range that the kernel gives to outgoing connections, never the same one twice.
pub(crate) fn free_port() -> Result<u16> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(26_000..32_000)).take(1000);
    candidates
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok() && given.insert(*port))
        .context("no free port on loopback")
}

pub(crate) fn write_file(path: &Path, mode: u32, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}

/// A script that sets the variables and runs the command with the script's own arguments.
pub(crate) fn write_script(
    path: &Path,
    server: &Server,
    variables: &[(&str, String)],
    command: &str,
) -> Result<()> {
    let search = std::env::join_paths(&server.path)?
        .to_string_lossy()
        .into_owned();
    let exports: String = variables
        .iter()
        .map(|(name, value)| format!("export {name}={}\n", shell_words::quote(value)))
        .collect();
    write_file(
        path,
        0o700,
        &format!(
            "#!/bin/sh\nexport PATH={}:\"$PATH\"\n{exports}exec {command} \"$@\"\n",
            shell_words::quote(&search)
        ),
    )
}

pub(crate) fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl Node {
    /// Writes the node's files. Nothing is started.
    pub(crate) fn create(
        lab: &Path,
        number: usize,
        epmd_port: u16,
        cookie: &str,
        server: &Server,
        options: &Options,
    ) -> Result<Self> {
        let node = Self {
            name: format!("rabbit-{number}@localhost"),
            amqp_port: free_port()?,
            http_port: free_port()?,
            dist_port: free_port()?,
            prometheus_port: free_port()?,
            tls_ports: options
                .tls
                .as_ref()
                .map(|_| anyhow::Ok((free_port()?, free_port()?)))
                .transpose()?,
            epmd_port,
            folder: lab.join(format!("rabbit-{number}")),
        };
        fs::create_dir(&node.folder)?;
        let at = |name: &str| node.folder.join(name).to_string_lossy().into_owned();
        write_file(&node.cookie_file(), 0o600, cookie)?;
        let plugins = [
            "rabbitmq_management",
            "rabbitmq_prometheus",
            "rabbitmq_consistent_hash_exchange",
        ]
        .into_iter();
        let plugins: Vec<&str> = plugins
            .chain(options.plugins.iter().map(String::as_str))
            .collect();
        fs::write(at("plugins"), format!("[{}].\n", plugins.join(",")))?;
        fs::write(at("rabbitmq.conf"), node.configuration(options))?;

        let mut erlang = "-kernel inet_dist_use_interface {127,0,0,1}".to_owned();
        if let Some(tls) = &options.tls {
            let [ca, cert, key] = ["ca.pem", "server.pem", "server.key"]
                .map(|name| tls.join(name).display().to_string());
            let files = format!(
                "{{cacertfile,{ca:?}}},{{certfile,{cert:?}}},{{keyfile,{key:?}}},{{verify,verify_peer}}"
            );
            fs::write(
                at("dist.conf"),
                format!(
                    "[{{server,[{files},{{fail_if_no_peer_cert,true}}]}},{{client,[{files}]}}].\n"
                ),
            )?;
            erlang += &format!(
                " -proto_dist inet_tls -ssl_dist_optfile {}",
                at("dist.conf")
            );
        }
        let mut variables = vec![
            ("HOME", at("")),
            ("LC_ALL", "C.UTF-8".into()),
            ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
            ("ERL_EPMD_PORT", epmd_port.to_string()),
            ("RABBITMQ_NODENAME", node.name.clone()),
            ("RABBITMQ_DIST_PORT", node.dist_port.to_string()),
            ("RABBITMQ_MNESIA_BASE", at("data")),
            ("RABBITMQ_LOG_BASE", at("log")),
            ("RABBITMQ_PID_FILE", at("pid")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", at("plugins")),
            ("RABBITMQ_CONFIG_FILE", at("rabbitmq.conf")),
            // These two do not exist. They keep the machine's own configuration out.
            ("RABBITMQ_ADVANCED_CONFIG_FILE", at("advanced.config")),
            ("RABBITMQ_CONF_ENV_FILE", at("rabbitmq-env.conf")),
            (
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                format!("+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none {erlang}"),
            ),
            ("RABBITMQ_CTL_ERL_ARGS", erlang),
        ];
        if options.store == Some(Store::Mnesia) && server.series() >= (4, 2) {
            variables.push(("RABBITMQ_FEATURE_FLAGS", "-khepri_db".into()));
        }
        for program in ["rabbitmq-server", "rabbitmqctl"] {
            write_script(&node.folder.join(program), server, &variables, program)?;
        }
        Ok(node)
    }

    fn configuration(&self, options: &Options) -> String {
        let mut lines = vec![
            "cluster_name = unrouted-lab".to_owned(),
            format!("listeners.tcp.1 = 127.0.0.1:{}", self.amqp_port),
            format!(
                "management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {}",
                self.http_port
            ),
            format!(
                "prometheus.tcp.ip = 127.0.0.1\nprometheus.tcp.port = {}",
                self.prometheus_port
            ),
        ];
        if let (Some(tls), Some((amqp, http))) = (&options.tls, self.tls_ports) {
            lines.push(format!(
                "listeners.ssl.1 = 127.0.0.1:{amqp}\nmanagement.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {http}"
            ));
            for section in ["ssl_options", "management.ssl"] {
                for (setting, file) in [
                    ("cacertfile", "ca.pem"),
                    ("certfile", "server.pem"),
                    ("keyfile", "server.key"),
                ] {
                    lines.push(format!(
                        "{section}.{setting} = {}",
                        tls.join(file).display()
                    ));
                }
                lines.push(format!(
                    "{section}.verify = verify_peer\n{section}.fail_if_no_peer_cert = true"
                ));
            }
        }
        lines.extend(options.configuration.iter().cloned());
        lines.join("\n") + "\n"
    }

    pub fn api_url(&self) -> String {
        format!("http://guest:guest@127.0.0.1:{}", self.http_port)
    }

    pub fn amqp_uri(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}", self.amqp_port)
    }

    pub fn dist_address(&self) -> String {
        format!("127.0.0.1:{}", self.dist_port)
    }

    pub fn cookie_file(&self) -> PathBuf {
        self.folder.join(".erlang.cookie")
    }

    /// A script that runs rabbitmqctl against this node.
    pub fn ctl_path(&self) -> PathBuf {
        self.folder.join("rabbitmqctl")
    }

    /// Runs rabbitmqctl and returns what it prints.
    pub async fn ctl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new("sh");
        let output = command
            .arg(self.ctl_path())
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await?;
        let [stdout, stderr] = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        ensure!(
            output.status.success(),
            "rabbitmqctl {} failed on {}: {stdout}{stderr}",
            arguments[0],
            self.name
        );
        Ok(stdout)
    }

    /// Calls the management API as `guest`.
    pub async fn api(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        #[allow(
            deprecated,
            reason = "the HTTP client wants a provider, though this is plain HTTP"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(BOOT_TIME)
            .build()?;
        let request = client.request(method.parse()?, format!("{}/api/{path}", self.api_url()));
        let response = if let Some(body) = &body {
            request.json(body)
        } else {
            request
        }
        .send()
        .await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(
            status.is_success(),
            "{method} /api/{path} gave {status}: {text}"
        );
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// Creates a vhost in which `guest` may do anything.
    pub async fn add_vhost(&self, vhost: &str) -> Result<()> {
        self.api(
            "PUT",
            &format!("vhosts/{}", segment(vhost)),
            Some(json!({})),
        )
        .await?;
        let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
        self.api(
            "PUT",
            &format!("permissions/{}/guest", segment(vhost)),
            Some(everything),
        )
        .await
        .map(drop)
    }

    pub fn pid(&self) -> Result<i32> {
        Ok(fs::read_to_string(self.folder.join("pid"))?
            .trim()
            .parse()?)
    }

    /// Sends a signal by name, such as `SIGSTOP`.
    pub fn signal(&self, signal: &str) -> Result<()> {
        Ok(kill(Pid::from_raw(self.pid()?), signal.parse::<Signal>()?)?)
    }

    /// Waits until the node takes AMQP connections, which is the last step of its boot.
    pub(crate) async fn wait_until_ready(&self) -> Result<()> {
        let started = std::time::Instant::now();
        loop {
            if tokio::net::TcpStream::connect(("127.0.0.1", self.amqp_port))
                .await
                .is_ok()
                && self.has_booted().await
            {
                return Ok(());
            }
            let output = fs::read_to_string(self.folder.join("output")).unwrap_or_default();
            if started.elapsed() > BOOT_TIME
                || output.contains("BOOT FAILED")
                || output.contains("not found")
            {
                bail!(
                    "{} did not start:\n{}",
                    self.name,
                    output.lines().take(40).collect::<Vec<_>>().join("\n")
                );
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn has_booted(&self) -> bool {
        self.ctl(&["await_startup", "--timeout", "120"])
            .await
            .is_ok()
    }
}
