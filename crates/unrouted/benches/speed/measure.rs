//! The wall time and peak memory of a command.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

const ASK: &str = "--measure";

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    megabytes: f64,
}

/// One command after another: the times add up, and the peaks do not.
impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = Self { seconds: self.seconds + other.seconds, megabytes: self.megabytes.max(other.megabytes) };
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:>7.2} s {:>6.0} MB", self.seconds, self.megabytes)
    }
}

/// The kernel keeps one peak for all of a process's children, so each command gets a fresh copy of us as its parent.
pub(crate) fn serve_if_asked() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [ask, program, rest @ ..] = &arguments[..] else { return Ok(()) };
    if ask != ASK {
        return Ok(());
    }
    let started = Instant::now();
    ensure!(Command::new(program).args(rest).stdout(Stdio::null()).status()?.success(), "{program} failed");
    let unit = if cfg!(target_os = "macos") { 1e6 } else { 1e6 / 1024.0 };
    println!("{} {}", started.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / unit);
    std::process::exit(0)
}

pub(crate) fn once(command: &[&str]) -> Result<Cost> {
    let output = Command::new(std::env::current_exe()?).arg(ASK).args(command).stderr(Stdio::inherit()).output()?;
    let text = String::from_utf8(output.stdout)?;
    let (seconds, megabytes) = text.trim().split_once(' ').with_context(|| format!("{command:?} failed"))?;
    Ok(Cost { seconds: seconds.parse()?, megabytes: megabytes.parse()? })
}

pub(crate) fn median_of_five(command: &[&str]) -> Result<Cost> {
    let mut costs = (0..5).map(|_| once(command)).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
    Ok(costs[2])
}
