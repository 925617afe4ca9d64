//! Runs groups of the Vulkan CTS on the strict simulator, under deqp-runner, and prints a table of the results.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// The groups from which the sample in `docs/conformance.md` is drawn.
#[rustfmt::skip]
const GROUPS: [&str; 27] = [
    "api", "binding_model", "compute", "descriptor_indexing", "draw", "glsl", "image", "info", "memory", "memory_model",
    "mesh_shader.ext", "mesh_shader.nv", "pipeline", "query_pool", "rasterization", "ray_query", "ray_tracing_pipeline",
    "reconvergence", "renderpasses", "robustness", "spirv_assembly", "ssbo", "subgroups", "synchronization",
    "synchronization2", "texture", "ubo",
];

const CASES_PER_PROCESS: usize = 5000;

const KNOWN_FAILURES: &str = "tests/cts-known-failures.csv";

#[derive(clap::Args)]
pub struct Options {
    /// The CTS's executable.
    #[arg(long, value_name = "DEQP_VK")]
    deqp: PathBuf,
    /// Its data folder, if that is not beside it.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The `ochre` command, with its libraries beside it.
    #[arg(long, default_value = "target/release/ochre")]
    ochre: PathBuf,
    /// Tests another amdgpu driver on the simulator, with no failure expected.
    #[arg(long, value_name = "MANIFEST")]
    driver: Option<PathBuf>,
    /// Runs only this many cases, drawn at random from all the groups.
    #[arg(long, value_name = "CASES")]
    sample: Option<usize>,
    /// Chooses the sample.
    #[arg(long, default_value_t = 0, requires = "sample")]
    seed: u64,
    /// Seconds for one case.
    #[arg(long, default_value_t = 600)]
    timeout: u32,
    /// Gets a folder for each group, with its results and the logs of its failures.
    #[arg(long, value_name = "DIR", default_value = "target/cts")]
    output: PathBuf,
    /// Such as `compute` or `api.info`. The default is the groups of the documented sample.
    #[arg(value_name = "GROUP", default_values = GROUPS, hide_default_value = true)]
    groups: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    passed: usize,
    unsupported: usize,
    /// A case that fails only sometimes counts too.
    failed: usize,
    /// Those of the failures that are in [`KNOWN_FAILURES`].
    known: usize,
}

impl Tally {
    /// Counts a line of deqp-runner's `results.csv`.
    fn add(&mut self, line: &str) {
        match line.split(',').nth(1) {
            Some("Pass" | "Warn" | "UnexpectedImprovement(Pass)") => self.passed += 1,
            Some("Skip" | "UnexpectedImprovement(Skip)") => self.unsupported += 1,
            status => {
                self.failed += 1;
                self.known += usize::from(status == Some("ExpectedFail"));
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { passed, unsupported, failed, known } = self;
        write!(f, "{passed} | {unsupported} | {failed} | {known}")
    }
}

pub fn run(options: &Options, root: &Path) -> Result<()> {
    fs::create_dir_all(&options.output).with_context(|| format!("cannot make {}", options.output.display()))?;
    let mut groups = options.groups.iter().map(|group| options.cases_of(group)).collect::<Result<Vec<_>>>()?;
    if let Some(size) = options.sample {
        sample(&mut groups, size, &mut fastrand::Rng::with_seed(options.seed));
    }
    println!("| Group | Pass | Unsupported | Fail | Of which known |\n|---|---|---|---|---|");
    let mut total = Tally::default();
    for (group, cases) in options.groups.iter().zip(groups).filter(|(_, cases)| !cases.is_empty()) {
        let mut tally = Tally::default();
        for line in options.results_of(group, &cases, root)?.lines() {
            tally.add(line);
            total.add(line);
        }
        println!("| `{group}` | {tally} |");
    }
    println!("| All | {total} |");
    let new = total.failed - total.known;
    ensure!(new == 0, "{new} cases failed; see results.csv in each folder of {}", options.output.display());
    Ok(())
}

/// Keeps `size` cases, each as likely as any other (Knuth's selection sampling).
fn sample<T>(groups: &mut [Vec<T>], mut size: usize, random: &mut fastrand::Rng) {
    let mut unseen: usize = groups.iter().map(Vec::len).sum();
    for cases in groups {
        cases.retain(|_| {
            let is_kept = random.usize(..unseen) < size;
            (unseen, size) = (unseen - 1, size - usize::from(is_kept));
            is_kept
        });
    }
}

/// deqp-runner starts the CTS in another folder.
fn absolute(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}

impl Options {
    /// Even listing cases needs a driver.
    fn on_simulator(&self, program: impl AsRef<std::ffi::OsStr>) -> Result<Command> {
        let mut command = Command::new(absolute(&self.ochre)?);
        command.args(["run", "--strict"]);
        if let Some(manifest) = &self.driver {
            command.arg("--driver").arg(manifest);
        }
        command.arg("--").arg(program).envs([("OCHRE_CACHE_SIZE", "0"), ("MESA_SHADER_CACHE_DISABLE", "true")]);
        // The loader parses each layer's manifest through the application's allocator, and one case fails each allocation
        // in turn. With the validation layer's thousands, that case would run for hours.
        command.env("VK_LAYER_PATH", "/dev/null");
        Ok(command)
    }

    fn data_argument(&self) -> Result<String> {
        let beside = absolute(&self.deqp)?.with_file_name("");
        Ok(format!("--deqp-archive-dir={}", absolute(self.data.as_ref().unwrap_or(&beside))?.display()))
    }

    fn cases_of(&self, group: &str) -> Result<Vec<String>> {
        let mut deqp = self.on_simulator(absolute(&self.deqp)?)?;
        deqp.current_dir(&self.output).args([&self.data_argument()?, "--deqp-runmode=stdout-caselist"]);
        let text = crate::output_of(deqp.arg(format!("--deqp-case=dEQP-VK.{group}.*")))?;
        let cases: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("TEST: ")).map(String::from).collect();
        ensure!(!cases.is_empty(), "the CTS has no group `{group}`");
        Ok(cases)
    }

    /// Each group has a run to itself, as the CTS takes seconds to set up any group that a process touches.
    fn results_of(&self, group: &str, cases: &[String], root: &Path) -> Result<String> {
        let folder = self.output.join(group);
        let [list, results, log] = ["cases.txt", "results.csv", "runner.log"].map(|name| folder.join(name));
        fs::create_dir_all(&folder)?;
        fs::write(&list, cases.join("\n"))?;
        // An earlier run's results must not pass for this one's.
        fs::write(&results, "")?;
        let log = fs::File::create(log)?;
        let mut runner = self.on_simulator("deqp-runner")?;
        runner.args(["run", "--timeout", &self.timeout.to_string(), "--deqp"]).arg(absolute(&self.deqp)?);
        let share = cases.len().div_ceil(std::thread::available_parallelism()?.get()).min(CASES_PER_PROCESS);
        runner.args(["--tests-per-group", &share.to_string()]);
        runner.arg("--caselist").arg(&list).arg("--output").arg(absolute(&folder)?);
        if self.driver.is_none() {
            runner.arg("--baseline").arg(root.join(KNOWN_FAILURES));
        }
        runner.args(["--", &self.data_argument()?, "--deqp-log-images=disable"]);
        // Its exit status says only what the results do.
        runner.stdout(log.try_clone()?).stderr(log).status()?;
        match fs::read_to_string(&results)? {
            text if text.lines().count() == cases.len() => Ok(text),
            _ => bail!("deqp-runner did not finish; see runner.log in {}", folder.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_failure_follows_its_reason() {
        let text = fs::read_to_string(crate::root().join(KNOWN_FAILURES)).unwrap();
        for paragraph in text.split("\n\n") {
            assert!(paragraph.starts_with("# "), "no reason for {paragraph}");
        }
    }

    #[test]
    fn a_sample_has_its_size_and_follows_the_groups() {
        let mut groups = [9000, 0, 1000].map(|size| Vec::from_iter(0..size));
        sample(&mut groups, 1000, &mut fastrand::Rng::with_seed(1));
        assert_eq!(groups.iter().map(Vec::len).sum::<usize>(), 1000);
        assert!((70..130).contains(&groups[2].len()));
        assert!(groups[0].iter().any(|&case| case >= 8900));
    }

    #[test]
    fn only_passes_and_unsupported_cases_are_not_failures() {
        let mut tally = Tally::default();
        for status in ["Pass", "Warn", "Skip", "Fail", "Crash", "Timeout", "Flake", "Missing", "ExpectedFail"] {
            tally.add(&format!("dEQP-VK.case,{status},0.1"));
        }
        assert_eq!(tally, Tally { passed: 2, unsupported: 1, failed: 6, known: 1 });
    }
}
