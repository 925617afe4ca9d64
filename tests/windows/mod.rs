//! Presenting to real window systems, judged by the pixels that they show. Each test starts a server of its own.

mod wayland;
mod x11;

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Only a failing test waits this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

struct Server(Child);

impl Server {
    fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?))
    }

    fn signal(&self, signal: i32) {
        unsafe { libc::kill(self.0.id() as i32, signal) };
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Unlike `Child::kill`, this lets it remove its socket.
        self.signal(libc::SIGTERM);
        self.signal(libc::SIGCONT);
        let _ = self.0.wait();
    }
}

/// Presenting takes effect some time after the call.
fn eventually(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_so()? {
        ensure!(start.elapsed() < GIVE_UP_AFTER, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
