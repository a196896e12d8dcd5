//! Programs that cannot outlive us, however we end.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

/// A shell in a process group of its own that waits for our end of a pipe to close, and then cleans up.
/// The kernel closes the pipe even after `kill -9`, which no destructor or signal handler would see.
pub(crate) struct Supervised(Child);

impl Supervised {
    /// Runs a script with its output in `log`.
    pub(crate) fn start(script: &Path, log: &Path) -> Result<Self> {
        Self::shell(
            r#""$1" >>"$2" 2>&1 </dev/null & read -r _; kill -KILL 0"#,
            &[script, log],
        )
    }

    /// Removes a folder, trying again while the programs that write to it are still dying.
    pub(crate) fn folder(folder: &Path) -> Result<Self> {
        Self::shell(
            r#"read -r _; for _ in 1 2 3; do sleep 0.2; rm -rf -- "$1" && break; done"#,
            &[folder],
        )
    }

    fn shell(script: &str, arguments: &[&Path]) -> Result<Self> {
        let mut command = Command::new("sh");
        command
            .args(["-c", script, "sh"])
            .args(arguments)
            .process_group(0);
        Ok(Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        ))
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}
