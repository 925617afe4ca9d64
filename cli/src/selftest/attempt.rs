//! One run of a program under a time limit.

use std::fmt;
use std::io::{self, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::files;

const POLL: Duration = Duration::from_millis(5);
/// A process that waits inside the kernel for a hung GPU may not die even when it is killed. It is then left behind.
const TIME_TO_DIE: Duration = Duration::from_secs(15);
const MOST_OUTPUT: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    /// By this signal.
    Crashed(i32),
    Hung,
}

pub struct Attempt {
    pub outcome: Outcome,
    /// Both streams, in the order in which they were written.
    pub output: String,
    time: Duration,
}

impl Attempt {
    pub fn of(command: &mut Command, limit: Duration) -> io::Result<Self> {
        // Unlike a pipe, a file can be read while a stuck process still holds it.
        let (mut file, start) = (files::anonymous()?, Instant::now());
        let mut child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?).spawn()?;
        let (status, time) = (wait(&mut child, limit)?, start.elapsed());
        let outcome = match status {
            Some(status) if status.success() => Outcome::Passed,
            Some(status) => status.signal().map_or(Outcome::Failed, Outcome::Crashed),
            None => child.kill().and_then(|()| wait(&mut child, TIME_TO_DIE)).map(|_| Outcome::Hung)?,
        };
        let mut output = Vec::new();
        file.rewind()?;
        file.take(MOST_OUTPUT).read_to_end(&mut output)?;
        Ok(Self { outcome, output: String::from_utf8_lossy(&output).into(), time })
    }
}

fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        match (child.try_wait()?, limit.checked_sub(start.elapsed())) {
            (None, Some(left)) => std::thread::sleep(left.min(POLL)),
            (status, _) => return Ok(status),
        }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.outcome {
            Outcome::Passed => write!(f, "passed in"),
            Outcome::Failed => write!(f, "FAILED after"),
            Outcome::Crashed(signal) => write!(f, "CRASHED by signal {signal} after"),
            Outcome::Hung => write!(f, "HUNG, and was stopped after"),
        }?;
        write!(f, " {:.2} s", self.time.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ending_is_told_apart() {
        let run = |script, limit| Attempt::of(Command::new("sh").args(["-c", script]), limit).unwrap();
        for (script, outcome, output) in [
            ("echo a; echo b >&2; echo c", Outcome::Passed, "a\nb\nc\n"),
            ("echo a; exit 3", Outcome::Failed, "a\n"),
            ("echo a; kill -KILL $$", Outcome::Crashed(9), "a\n"),
        ] {
            let attempt = run(script, Duration::MAX);
            assert_eq!((attempt.outcome, &*attempt.output), (outcome, output));
        }
        assert_eq!(run("exec sleep 1000", Duration::from_millis(10)).outcome, Outcome::Hung);
    }
}
