//! The wall time and peak memory of a command, and what a running process uses.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

const ASK: &str = "--measure";

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) megabytes: f64,
}

/// One command after another: the times add up, and the peaks do not.
impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            seconds: self.seconds + other.seconds,
            megabytes: self.megabytes.max(other.megabytes),
        };
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:>7.3} s {:>6.0} MB", self.seconds, self.megabytes)
    }
}

/// The kernel keeps one peak for all of a process's children, so each command gets a fresh copy of us as its parent.
pub(crate) fn serve_if_asked() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [ask, code, program, rest @ ..] = &arguments[..] else {
        return Ok(());
    };
    if ask != ASK {
        return Ok(());
    }
    let started = Instant::now();
    let status = Command::new(program)
        .args(rest)
        .stdout(Stdio::null())
        .status()?;
    ensure!(
        status.code() == Some(code.parse()?),
        "{program} ended with {status}"
    );
    let unit = if cfg!(target_os = "macos") {
        1e6
    } else {
        1e6 / 1024.0
    };
    println!(
        "{} {}",
        started.elapsed().as_secs_f64(),
        getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / unit
    );
    std::process::exit(0)
}

pub(crate) fn once(command: &[&str]) -> Result<Cost> {
    ending_with(0, command)
}

pub(crate) fn ending_with(code: u8, command: &[&str]) -> Result<Cost> {
    let output = Command::new(std::env::current_exe()?)
        .args([ASK, &code.to_string()])
        .args(command)
        .stderr(Stdio::inherit())
        .output()?;
    let text = String::from_utf8(output.stdout)?;
    let (seconds, megabytes) = text
        .trim()
        .split_once(' ')
        .with_context(|| format!("{command:?} failed"))?;
    Ok(Cost {
        seconds: seconds.parse()?,
        megabytes: megabytes.parse()?,
    })
}

pub(crate) fn median_of_five(command: &[&str]) -> Result<Cost> {
    let mut costs = (0..5).map(|_| once(command)).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
    Ok(costs[2])
}

pub(crate) fn resident_megabytes(pid: i32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .context("the process has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// The percentage of one core that a process uses while `meanwhile` runs.
pub(crate) async fn load_during(pid: i32, meanwhile: impl Future<Output = ()>) -> Result<f64> {
    // Linux counts in hundredths of a second, so ticks a second are percent.
    let ticks = || -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        stat.split(' ')
            .skip(13)
            .take(2)
            .map(|field| Ok(field.parse::<f64>()?))
            .sum()
    };
    let (before, started) = (ticks()?, Instant::now());
    meanwhile.await;
    Ok((ticks()? - before) / started.elapsed().as_secs_f64())
}
