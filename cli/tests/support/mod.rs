//! A user with an empty home folder, whose name has a space in it.

#![allow(dead_code, reason = "each test program uses a part")]

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const OCHRE: &str = env!("CARGO_BIN_EXE_ochre");
pub const FRACTAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/demo/fractal.spvasm");

pub struct User {
    pub home: PathBuf,
}

impl User {
    /// The home is the running test's own.
    pub fn new() -> Self {
        let name = format!("home of {}", std::thread::current().name().unwrap().replace(':', "_"));
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        _ = fs::remove_dir_all(&home);
        fs::create_dir_all(&home).unwrap();
        Self { home }
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.home).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", &self.home).envs([("OCHRE_DEVICE", "sim"), ("OCHRE_SIM", "strict")]);
        command
    }

    /// Runs the built command. Returns all that it printed, which must hold `text`.
    #[track_caller]
    pub fn expect(&self, arguments: &[&str], status: i32, text: &str) -> String {
        expect(&mut self.command(OCHRE, arguments), status, text)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.home.join(name).parent().unwrap()).unwrap();
        fs::write(self.home.join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.home.join(name)).unwrap()
    }

    /// Every file and folder in the home.
    pub fn belongings(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(&self.home).min_depth(1).sort_by_file_name().into_iter();
        entries.map(|entry| entry.unwrap().path().strip_prefix(&self.home).unwrap().display().to_string()).collect()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            _ = fs::remove_dir_all(&self.home);
        }
    }
}

#[track_caller]
pub fn expect(command: &mut Command, status: i32, text: &str) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.code() == Some(status) && printed.contains(text), "{}\n{printed}", output.status);
    printed
}
