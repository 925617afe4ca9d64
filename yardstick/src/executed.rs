//! `yardstick executed`: what the simulator executes for llama.cpp's kernels and for the demos.
//!
//! Each program runs with `OCHRE_SIM=stats`, and names each case once it has checked it. The case gets the counts that
//! the simulator has printed since the one before.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ochre_cli::demo::{fractal, knot, rays};
use ochre_client::{Driver, Family, Gpu};

use crate::table::{self, Row, Values};

const WEIGHTS: &str = "type_a=(f16|q4_0|q8_0|q4_K|q5_K|q6_K|iq4_xs|mxfp4),type_b=f32";
const PLAIN: &str = r"bs=\[1,1\],nr=\[1,1\],per=\[0,1,2,3\],k_v=0,o=1,src_overlap=0,m_v=0,pad=0$";

/// A kind of row, its operation in `test-backend-ops`, and the pattern that chooses its cases.
///
/// That program's inputs are random, so these are cases in which the data do not steer the shader: every expert is
/// used, and attention has no mask.
fn kernels() -> [(&'static str, &'static str, String); 3] {
    let shapes = "m=16,n=(1|8),k=4096|m=48,n=(3|16),k=2560|m=1000,n=13,k=1024";
    let attention = r"nh=4,nr23=\[(1|4),1\],kv=512,nb=(1|32),mask=0,sinks=0,max_bias=0\.0+,logit_softcap=0\.0+";
    [
        ("matrix", "MUL_MAT", format!("{WEIGHTS},({shapes}),{PLAIN}")),
        ("matrix", "MUL_MAT_ID", format!("{WEIGHTS},n_mats=4,n_used=4,b=0,m=512,n=(1|32),k=256")),
        (
            "attention",
            "FLASH_ATTN_EXT",
            format!(r"hsk=(64|128),hsv=(64|128),{attention},prec=\w+,type_K=(f16|q8_0|q4_0),.*permute=\[0,1,2,3\]"),
        ),
    ]
}

/// Each column, and the words that follow its number in the simulator's line.
const COUNTS: [(&str, &str); 7] = [
    ("instructions", " instructions"),
    ("memory_requests", " vector requests"),
    ("memory_requests", " scalar requests"),
    ("lds_requests", " LDS requests"),
    ("waits", " waits"),
    ("cycles", " cycles"),
    ("busy_cycles", " busy"),
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    out: PathBuf,
    /// llama.cpp's test-backend-ops. Without it, only the demos run
    #[arg(long, value_name = "PROGRAM")]
    llama: Option<PathBuf>,
}

/// Returns whether every case gave the right result.
pub fn run(args: Args) -> Result<bool> {
    let mut rows = count("demo", "", Command::new(std::env::current_exe()?).arg("demos"))?;
    // The drivers build different trees in different ways, which says little about their compilers.
    rows.retain(|row| row.name != "DEMO(structures)");
    if let Some(program) = &args.llama {
        for (kind, operation, pattern) in kernels() {
            let mut command = Command::new(program);
            command.args(["-b", "Vulkan0", "-o", operation, "-p", &pattern]);
            command.envs([("GGML_VK_VISIBLE_DEVICES", "0"), ("OMP_NUM_THREADS", "1")]);
            // Its uploads go through the other ring.
            rows.extend(count(kind, "compute ring", &mut command)?);
        }
    }
    table::write(&args.out, "counts from OCHRE_SIM=stats", &rows)?;
    Ok(rows.iter().all(Row::ok))
}

fn count(kind: &str, ring: &str, command: &mut Command) -> Result<Vec<Row>> {
    let (program, (output, input)) = (command.get_program().to_owned(), std::io::pipe()?);
    command.env("OCHRE_SIM", "stats").stdout(input.try_clone()?).stderr(input);
    let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    // The command holds the pipe open until its ends are replaced.
    command.stdout(std::io::stdout()).stderr(std::io::stderr());
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    let lines = Vec::from_iter(lines.map(|line| String::from_utf8_lossy(&line).into_owned()));
    let (status, rows) = (child.wait()?, parse(kind, ring, &lines));
    let last_words = lines.last().map_or("", String::as_str);
    ensure!(status.success() || !rows.iter().all(Row::ok), "{} failed ({status}): {last_words}", program.display());
    let has_counts = rows.iter().any(|row| !row.values.is_empty());
    ensure!(has_counts, "{} ran no {kind} case on the simulator", program.display());
    Ok(rows)
}

/// Counts the submissions to rings whose names start with `ring`.
fn parse(kind: &str, ring: &str, lines: &[String]) -> Vec<Row> {
    let (mut rows, mut values) = (Vec::<Row>::new(), Values::new());
    for line in lines {
        if let Some(counts) = line.strip_prefix("ochre-sim: ") {
            for (column, words) in COUNTS.into_iter().filter(|_| counts.starts_with(ring)) {
                let number = counts.split_once(words).and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
                *values.entry(column.into()).or_default() += number.unwrap_or(0.0);
            }
        } else if let Some((case, verdict)) = line.trim().split_once("): ") {
            let row = Row { values: std::mem::take(&mut values), ..Row::new(&format!("{case})"), kind) };
            // Some cases are listed twice.
            if !verdict.contains("not supported") && rows.iter().all(|other| other.name != row.name) {
                rows.push(if verdict.contains("OK") { row } else { Row { status: "failed".into(), ..row } });
            }
        }
    }
    rows
}

/// Runs the demos that need no extension of AMD's, and reports each as `test-backend-ops` does.
pub fn demos() -> Result<()> {
    let (gpu, size) = (Gpu::open(Driver::Loader)?, [256, 160]);
    let report = |name, is_right| eprintln!("DEMO({name}): {}", if is_right { "OK" } else { "FAIL" });
    report("compute", fractal::on_gpu(&gpu, size)? == fractal::on_cpu(size));
    report("mesh", knot::on_gpu(&gpu, size)? == knot::on_cpu(size));
    let (trace, picture) = rays::prepare(&gpu, size)?;
    // This only keeps their counts out of the next case.
    eprintln!("DEMO(structures): built");
    gpu.run(Family::Graphics, trace)?;
    report("rays", rays::check(&picture.read(), &rays::on_cpu(size)).is_ok());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_gets_the_counts_since_the_last() {
        let ran = |ring, instructions| {
            format!(
                "ochre-sim: {ring} ran 2 waves and {instructions} instructions, with 3 vector requests, 4 scalar requests"
            )
        };
        let lines = [
            ran("the graphics ring", 1000),
            ran("compute ring 0", 10),
            ran("compute ring 1", 20),
            "  ADD(n=1): OK".into(),
            "  ADD(n=2): not supported [Vulkan0]".into(),
            ran("compute ring 0", 5),
            "  ADD(n=3): FAIL".into(),
        ];
        let rows = parse("sum", "compute ring", &lines);
        let summary = |row: &Row| (row.ok(), row.values["instructions"], row.values["memory_requests"]);
        assert_eq!(Vec::from_iter(rows.iter().map(summary)), [(true, 30.0, 14.0), (false, 5.0, 7.0)]);
    }
}
