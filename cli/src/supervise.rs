//! Runs a program under the strict simulator, and fails if that has found a fault, whatever the program's own status.
//!
//! The simulator adds each fault to a log, so the program's own children count too. Signals pass through in both
//! directions, as they would if `ochre` had become the program.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitStatus};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, sigset_t};

const LOG_VARIABLE: &str = "OCHRE_SIM_LOG";
const REPORT_START: &str = "ochre-sim: device lost";

/// Returns only if the program has succeeded or cannot start.
pub fn run(command: &mut Command) -> Result<()> {
    // A log of the user's own is judged by what this run adds to it, wherever the program changes folder to.
    let (mut log, path) = match std::env::var_os(LOG_VARIABLE).filter(|path| !path.is_empty()) {
        Some(path) => {
            let log = File::options().read(true).append(true).create(true).open(&path);
            (log.with_context(|| format!("cannot open {LOG_VARIABLE}, {path:?}"))?, std::path::absolute(&path)?)
        }
        None => {
            let log = crate::files::anonymous()?;
            let path = format!("/proc/{}/fd/{}", process::id(), log.as_raw_fd());
            (log, path.into())
        }
    };
    io::Seek::seek(&mut log, io::SeekFrom::End(0))?;
    let status = run_with_signals(command.env(LOG_VARIABLE, path))
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;

    let mut text = Vec::new();
    log.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let faults = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix(REPORT_START)));
    let summary = match faults[..] {
        [] => None,
        [only] => Some(format!("the checker found a fault{only}")),
        [first, ..] => Some(format!("the checker found {} faults, and first{first}", faults.len())),
    };
    if !status.success() {
        summary.inspect(|summary| eprintln!("ochre: {summary}"));
        end_as(status);
    }
    ensure!(summary.is_none(), summary.unwrap_or_default());
    Ok(())
}

fn run_with_signals(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: the sets are valid, and the closure makes only calls that are safe after `fork`.
    let watched = unsafe {
        let (mut watched, mut before): (sigset_t, sigset_t) = std::mem::zeroed();
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
            libc::sigaddset(&mut watched, signal);
        }
        // If it were ignored, the child's status would be lost.
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
        command.pre_exec(move || {
            libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
        watched
    };
    let mut child = command.spawn()?;
    loop {
        match child.try_wait()? {
            Some(status) => return Ok(status),
            None => pass_on_next(&watched, &child),
        }
    }
}

fn pass_on_next(watched: &sigset_t, child: &Child) {
    // SAFETY: the pointers are valid, and the child has not been reaped, so its id is still its own.
    unsafe {
        let mut info = std::mem::zeroed();
        let signal = libc::sigwaitinfo(watched, &mut info);
        // The terminal sends its own to the child as well.
        if signal > 0 && signal != SIGCHLD && info.si_code != libc::SI_KERNEL {
            libc::kill(child.id() as libc::pid_t, signal);
        }
    }
}

fn end_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: the pointers are valid. The program has dumped its own core, which this must not overwrite.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut());
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    process::exit(status.code().unwrap_or(1))
}
