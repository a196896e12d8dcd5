//! Finds a RabbitMQ server, and installs it from conda-forge if necessary.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;

const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Where Debian and Red Hat keep the real script. The one on the PATH is a wrapper, which switches
/// to the service's user and files.
const PACKAGED_SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

/// The file that marks an installation as complete.
const INSTALLED_MARKER: &str = "unrouted-installed";

/// An installed RabbitMQ.
#[derive(Clone, Debug)]
pub struct Server {
    version: String,
    /// The folders to put before the PATH: the server's scripts, then its Erlang.
    pub(crate) path: Vec<PathBuf>,
}

/// The folder where servers are installed and where running labs keep their files.
pub(crate) fn lab_home() -> Result<PathBuf> {
    let home = match std::env::var_os("UNROUTED_LAB_DIR") {
        Some(folder) => std::path::absolute(folder)?,
        None => {
            let cache = etcetera::choose_base_strategy()?.cache_dir();
            cache.join("unrouted").join("lab")
        }
    };
    fs::create_dir_all(&home).with_context(|| {
        format!(
            "cannot create the lab's folder {} \
         (UNROUTED_LAB_DIR chooses another)",
            home.display()
        )
    })?;
    Ok(home)
}

impl Server {
    /// The version that a lab runs unless it is given another.
    pub const DEFAULT_VERSION: &str = "3.13.7";

    /// The version, such as `3.13.7`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The major and minor version.
    pub(crate) fn series(&self) -> (u32, u32) {
        let mut numbers = self.version.split('.').map(str::parse);
        let major = numbers.next().and_then(Result::ok).unwrap_or(0);
        let minor = numbers.next().and_then(Result::ok).unwrap_or(0);
        (major, minor)
    }

    pub(crate) fn defaults_to_khepri(&self) -> bool {
        self.series() >= (4, 2)
    }

    /// The machine's own server, if it has one.
    pub fn installed() -> Option<Self> {
        let mut script = PathBuf::from(PACKAGED_SERVER);
        if !script.is_file() {
            script = find_on_path("rabbitmq-server")?;
        }
        let script = script.canonicalize().ok()?;
        let scripts_folder = script.parent()?;
        let plugins_folder = scripts_folder.parent()?.join("plugins");
        Some(Self {
            version: version_of_plugins(&plugins_folder)?,
            path: vec![scripts_folder.into()],
        })
    }

    /// Finds or installs this version. It prefers the lab's earlier installation, then the
    /// machine's own server if it has that version, then a new installation.
    ///
    /// `None` means the default version. Only then, and only if there is no installer, is the
    /// machine's own server used whatever its version.
    pub fn obtain(version: Option<&str>) -> Result<Self> {
        let wanted = version.unwrap_or(Self::DEFAULT_VERSION);
        ensure!(
            wanted.split('.').all(|part| part.parse::<u16>().is_ok()),
            "{wanted:?} is not a version. Give a version such as 4.2.5"
        );
        let home = lab_home()?;
        let install_folder = home.join(wanted);
        let from_conda = Self {
            version: wanted.into(),
            path: vec![
                install_folder.join("lib/rabbitmq/sbin"),
                install_folder.join("bin"),
                // conda-forge links `erl` into `bin`, but not `erl_call`.
                install_folder.join("lib/erlang/bin"),
            ],
        };

        // Several processes may want the same version at once.
        let lock = File::create(home.join("install.lock"))?;
        lock.lock()?;
        if install_folder.join(INSTALLED_MARKER).exists() {
            return Ok(from_conda);
        }
        let installer = INSTALLERS.into_iter().find_map(find_on_path);
        match (Self::installed(), installer) {
            (Some(installed), _) if installed.version == wanted => Ok(installed),
            (_, Some(installer)) => {
                install(&installer, wanted, &install_folder)?;
                Ok(from_conda)
            }
            (Some(installed), None) if version.is_none() => Ok(installed),
            _ => bail!(
                "RabbitMQ {wanted} is not installed. Put micromamba, mamba or conda on the PATH, \
                 and the lab will install it"
            ),
        }
    }
}

fn find_on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(|candidate| candidate.is_file())
}

/// Reads a server's version from the name of its plugin `rabbit_common-VERSION`.
fn version_of_plugins(plugins_folder: &Path) -> Option<String> {
    for entry in fs::read_dir(plugins_folder).ok()?.flatten() {
        let name = entry.file_name();
        if let Some(version) = name.to_string_lossy().strip_prefix("rabbit_common-") {
            return Some(version.trim_end_matches(".ez").into());
        }
    }
    None
}

fn install(installer: &Path, version: &str, install_folder: &Path) -> Result<()> {
    eprintln!(
        "installing RabbitMQ {version} from conda-forge into {}",
        install_folder.display()
    );
    // An interrupted installation may have left files here.
    let _ = fs::remove_dir_all(install_folder);
    let output = Command::new(installer)
        .args(["create", "--yes", "--quiet"])
        .args(["--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(install_folder)
        .arg(format!("rabbitmq-server={version}"))
        .stdin(Stdio::null())
        .output()?;
    ensure!(
        output.status.success(),
        "cannot install RabbitMQ {version}: {}\nIf this shows no other cause, check that \
         conda-forge can be reached, and that it has this version",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    File::create(install_folder.join(INSTALLED_MARKER))?;
    Ok(())
}
