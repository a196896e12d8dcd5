//! Runs programs so that they cannot outlive this process, however it ends.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

/// Runs the script `$1` with its output in `$2`. When stdin closes, kills the process group.
///
/// The script goes through `sh`. Executing it directly can fail with "text file busy" if another
/// thread started a process while the script was being written.
const RUN_UNTIL_STDIN_CLOSES: &str = r#"sh "$1" >>"$2" 2>&1 </dev/null & read -r _; kill -KILL 0"#;

/// Removes the folder `$1` when stdin closes. It retries, as dying programs may still write there.
const REMOVE_WHEN_STDIN_CLOSES: &str =
    r#"read -r _; for _ in 1 2 3; do sleep 0.2; rm -rf -- "$1" && break; done"#;

/// A shell in its own process group. It waits until our end of a pipe closes, and then cleans up.
///
/// The kernel closes the pipe even after `kill -9`, when no destructor or signal handler runs.
pub(crate) struct Supervised {
    shell: Child,
}

impl Supervised {
    /// Runs a script, and appends its output to `log`.
    pub(crate) fn start(script: &Path, log: &Path) -> Result<Self> {
        Self::spawn_shell(RUN_UNTIL_STDIN_CLOSES, &[script, log])
    }

    /// Removes the folder when the returned value is dropped or this process ends.
    pub(crate) fn folder_remover(folder: &Path) -> Result<Self> {
        Self::spawn_shell(REMOVE_WHEN_STDIN_CLOSES, &[folder])
    }

    fn spawn_shell(script: &str, arguments: &[&Path]) -> Result<Self> {
        // The argument after the script becomes `$0`, so `arguments` start at `$1`.
        let shell = Command::new("sh")
            .args(["-c", script, "sh"])
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { shell })
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // Closing the pipe starts the cleanup, and the shell ends when that is done.
        drop(self.shell.stdin.take());
        let _ = self.shell.wait();
    }
}
