//! The wall time and peak memory of a command, and what a running process uses.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// Makes this program measure a command: `--measure EXIT_CODE PROGRAM ARGUMENTS...`.
const MEASURE_FLAG: &str = "--measure";

#[derive(Clone, Copy, Default)]
pub(crate) struct TimeAndMemory {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) megabytes: f64,
}

/// For one command after another: the times add up, and the peaks do not.
impl std::ops::AddAssign for TimeAndMemory {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.cpu_seconds += other.cpu_seconds;
        self.megabytes = self.megabytes.max(other.megabytes);
    }
}

impl std::fmt::Display for TimeAndMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:>7.3} s {:>6.0} MB", self.seconds, self.megabytes)
    }
}

/// If this program was started with [`MEASURE_FLAG`], runs the command, prints its times and
/// its memory, and exits.
///
/// The kernel keeps one peak of memory for all children of a process. So each measured command gets
/// a new copy of this program as its parent.
pub(crate) fn measure_and_exit_if_asked() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [flag, exit_code, program, arguments @ ..] = &words[..] else {
        return Ok(());
    };
    if flag != MEASURE_FLAG {
        return Ok(());
    }
    let started = Instant::now();
    let status = Command::new(program)
        .args(arguments)
        .stdout(Stdio::null())
        .status()?;
    let seconds = started.elapsed().as_secs_f64();
    let expected = Some(exit_code.parse()?);
    ensure!(status.code() == expected, "{program} ended with {status}");

    // `max_rss` is in bytes on macOS, and in kibibytes on Linux.
    let bytes_in_a_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let megabytes = (usage.max_rss() * bytes_in_a_unit) as f64 / 1e6;
    let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    println!("{seconds} {cpu_seconds} {megabytes}");
    std::process::exit(0)
}

pub(crate) fn run_once(command: &[impl AsRef<OsStr>]) -> Result<TimeAndMemory> {
    run_expecting(0, command)
}

pub(crate) fn run_expecting(exit_code: u8, command: &[impl AsRef<OsStr>]) -> Result<TimeAndMemory> {
    let output = Command::new(std::env::current_exe()?)
        .args([MEASURE_FLAG, &exit_code.to_string()])
        .args(command)
        .output()?;
    let text = String::from_utf8(output.stdout)?;
    let [seconds, cpu_seconds, megabytes] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        let complaints = String::from_utf8_lossy(&output.stderr);
        bail!("the measured command failed: {complaints}");
    };
    Ok(TimeAndMemory {
        seconds: seconds.parse()?,
        cpu_seconds: cpu_seconds.parse()?,
        megabytes: megabytes.parse()?,
    })
}

/// Runs the command five times, and returns the run with the median time.
pub(crate) fn median_of_five(command: &[impl AsRef<OsStr>]) -> Result<TimeAndMemory> {
    let mut runs = Vec::new();
    for _ in 0..5 {
        runs.push(run_once(command)?);
    }
    runs.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
    Ok(runs[2])
}

pub(crate) fn resident_megabytes(pid: i32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let field = field.context("the process has ended")?;
    let kibibytes: f64 = field.trim_end_matches("kB").trim().parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}

/// The percentage of one core that a process uses while `meanwhile` runs.
pub(crate) async fn load_during(pid: i32, meanwhile: impl Future<Output = ()>) -> Result<f64> {
    let ticks_before = cpu_ticks(pid)?;
    let started = Instant::now();
    meanwhile.await;
    // A tick is a hundredth of a second, so ticks a second are percent.
    Ok((cpu_ticks(pid)? - ticks_before) / started.elapsed().as_secs_f64())
}

fn cpu_ticks(pid: i32) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields: Vec<&str> = stat.split(' ').collect();
    // These are `utime` and `stime` in proc(5).
    let in_user_mode: f64 = fields[13].parse()?;
    let in_kernel: f64 = fields[14].parse()?;
    Ok(in_user_mode + in_kernel)
}
