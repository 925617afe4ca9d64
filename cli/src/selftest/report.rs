//! The report's file. It reaches the disk line by line, so it shows which step was running even if the machine froze.
//!
//! It holds no name of a user, a host or a folder: only versions, Ochre's settings and what the steps printed.

use std::cmp::Reverse;
use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ochre_cli::text::printable;

use super::attempt::Attempt;

/// Those that change what the steps do.
const SETTINGS: [&str; 3] = ["OCHRE_DEVICE", "OCHRE_DEBUG", "OCHRE_SIM"];

pub struct Report {
    file: File,
    path: PathBuf,
    /// The user's folders, longest first, each with what stands for it.
    private: Vec<(String, &'static str)>,
}

impl Report {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let mut report = Self { file, path: path.into(), private: private_folders() };
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_else(|_| "unknown".into());
        report.write(&format!("Self-test of Ochre {}\n\nLinux {}\n", env!("CARGO_PKG_VERSION"), kernel.trim()))?;
        for (name, value) in SETTINGS.into_iter().filter_map(|name| Some((name, env::var_os(name)?))) {
            report.write(&format!("{name}={}\n", printable(&value.to_string_lossy())))?;
        }
        report.write("\n").map(|()| report)
    }

    pub fn begin(&mut self, title: &str) -> Result<()> {
        self.write(&format!("{title}: "))
    }

    pub fn end(&mut self, attempt: &Attempt) -> Result<()> {
        let output = String::from_iter(attempt.output.lines().map(|line| format!("    {}\n", printable(line))));
        self.write(&format!("{attempt}\n{output}"))
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        let text = self.private.iter().fold(text.to_owned(), |text, (folder, stand_in)| text.replace(folder, stand_in));
        self.file.write_all(text.as_bytes()).with_context(|| format!("cannot write {}", self.path.display()))?;
        // A terminal or a pipe cannot be synchronised, and need not be.
        let _ = self.file.sync_data();
        Ok(())
    }
}

fn private_folders() -> Vec<(String, &'static str)> {
    let program = env::current_exe().ok();
    // The libraries lie beside the program's folder, or in it.
    let prefix = program.as_deref().and_then(Path::parent).and_then(Path::parent).map(PathBuf::from);
    let folders = [(prefix, "$PREFIX"), (env::current_dir().ok(), "$PWD"), (env::home_dir(), "$HOME")];
    let spelled = |(folder, stand_in): (Option<PathBuf>, _)| {
        folder
            .filter(|it| it.is_absolute() && it.parent().is_some())
            .map(|it| (printable(&it.to_string_lossy()), stand_in))
    };
    let mut folders = Vec::from_iter(folders.into_iter().filter_map(spelled));
    folders.sort_by_key(|(folder, _)| Reverse(folder.len()));
    folders
}
