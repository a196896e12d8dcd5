//! Finds a RabbitMQ server, installing it from conda-forge if need be.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;

const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// Where Debian and Red Hat keep the real scripts. Those on the PATH switch to the service's user and files.
const PACKAGED: &str = "/usr/lib/rabbitmq/bin";

/// An installed RabbitMQ.
#[derive(Clone, Debug)]
pub struct Server {
    pub(crate) version: String,
    /// Put before the PATH: the server's scripts, then its Erlang.
    pub(crate) path: Vec<PathBuf>,
}

/// Where servers are installed and running labs keep their files.
pub(crate) fn home() -> Result<PathBuf> {
    let home = match std::env::var_os("UNROUTED_LAB_DIR") {
        Some(folder) => std::path::absolute(folder)?,
        None => etcetera::choose_base_strategy()?
            .cache_dir()
            .join("unrouted")
            .join("lab"),
    };
    fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
    Ok(home)
}

fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

impl Server {
    pub const DEFAULT_VERSION: &str = "3.13.7";

    pub fn version(&self) -> &str {
        &self.version
    }

    pub(crate) fn series(&self) -> (u32, u32) {
        let mut numbers = self
            .version
            .split('.')
            .map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    /// The server that is installed on this machine, if there is one.
    pub fn installed() -> Option<Self> {
        let script =
            Some(Path::new(PACKAGED).join("rabbitmq-server")).filter(|script| script.is_file());
        let script = script
            .or_else(|| on_path("rabbitmq-server"))?
            .canonicalize()
            .ok()?;
        let scripts = script.parent()?;
        let is_core = |name: &String| name.starts_with("rabbit_common-");
        let mut plugins = fs::read_dir(scripts.parent()?.join("plugins"))
            .ok()?
            .flatten();
        let core =
            plugins.find_map(|entry| entry.file_name().into_string().ok().filter(is_core))?;
        Some(Self {
            version: core
                .trim_start_matches("rabbit_common-")
                .trim_end_matches(".ez")
                .into(),
            path: vec![scripts.into()],
        })
    }

    /// This version, or without one the default version, or failing that whichever is installed.
    pub fn obtain(version: Option<&str>) -> Result<Self> {
        let wanted = version.unwrap_or(Self::DEFAULT_VERSION);
        ensure!(
            wanted.split('.').all(|part| part.parse::<u16>().is_ok()),
            "{wanted:?} is not a version; give one such as 4.2.5"
        );
        let prefix = home()?.join(wanted);
        let server = Self {
            version: wanted.into(),
            path: vec![prefix.join("lib/rabbitmq/sbin"), prefix.join("bin")],
        };
        // Tests in several processes may want the same version at once.
        let lock = File::create(home()?.join("install.lock"))?;
        lock.lock()?;
        let finished = prefix.join("unrouted-installed");
        if finished.exists() {
            return Ok(server);
        }
        let installer = INSTALLERS.into_iter().find_map(on_path);
        match (Self::installed(), installer) {
            (Some(installed), _) if installed.version == wanted => Ok(installed),
            (_, Some(installer)) => {
                eprintln!(
                    "installing RabbitMQ {wanted} from conda-forge into {}",
                    prefix.display()
                );
                let _ = fs::remove_dir_all(&prefix);
                let mut command = Command::new(&installer);
                command
                    .args([
                        "create",
                        "--yes",
                        "--quiet",
                        "--override-channels",
                        "--channel",
                        "conda-forge",
                        "--prefix",
                    ])
                    .arg(&prefix);
                let output = command
                    .arg(format!("rabbitmq-server={wanted}"))
                    .stdin(Stdio::null())
                    .output()?;
                ensure!(
                    output.status.success(),
                    "cannot install RabbitMQ {wanted}: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
                File::create(finished)?;
                Ok(server)
            }
            (Some(installed), None) if version.is_none() => Ok(installed),
            _ => bail!(
                "RabbitMQ {wanted} is not installed, and there is no micromamba or conda on the PATH to install it with"
            ),
        }
    }
}
