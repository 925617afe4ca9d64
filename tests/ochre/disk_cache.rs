//! The disk cache. Each test has a folder of its own, and runs itself again as the programs that use it.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use ash::vk;
use ochre_client::{Driver, PipelineInfo};

use crate::suite::pipelines::{constant, first_word};
use crate::support::{gpu, is_child, run_tests, test_name, tests_command};

/// The range of constants for which a program makes pipelines.
const CONSTANTS: &str = "OCHRE_TEST_CONSTANTS";
/// The disk fills up once the program has opened the cache, and then takes this many more bytes.
const ROOM: &str = "OCHRE_TEST_ROOM";
const SMALLEST: (&str, &str) = ("OCHRE_CACHE_SIZE", " 64 KiB");
const COMPLAINT: &str = "ochre: cannot keep compiled pipelines in";

/// Makes and checks each pipeline, and says whether it had to be compiled.
fn program() -> Result<()> {
    let (gpu, spirv, range) = (gpu()?, constant().assemble()?, std::env::var(CONSTANTS)?);
    let (sets, (first, end)) = ([gpu.storage_layout(1)?], range.split_once("..").context("no range")?);
    let mut room = std::env::var(ROOM).ok();
    for constant in first.parse()?..end.parse()? {
        let info = PipelineInfo { constants: &[constant], ..PipelineInfo::new(&spirv, &sets) };
        let flags = vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
        let found = gpu.pipeline(PipelineInfo { flags, ..info });
        println!("{}", if found.is_ok() { "<hit>" } else { "<miss>" });
        let pipeline = found.or_else(|_| match room.take() {
            Some(room) => with_full_disk(room.parse()?, || gpu.pipeline(info)),
            None => gpu.pipeline(info),
        })?;
        assert_eq!(first_word(&gpu, pipeline)?, constant);
    }
    Ok(())
}

/// A limit on the size of files cuts a write short and fails the next, as a full disk does.
fn with_full_disk<T>(room: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let size = Home(std::env::var("XDG_CACHE_HOME")?).file().metadata()?.len();
    let limit =
        |rlim_cur| unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur, rlim_max: u64::MAX }) };
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    assert_eq!(limit(size + room), 0);
    let outcome = work();
    // The simulator's memory is files too.
    limit(u64::MAX);
    outcome
}

/// A user's cache folder.
struct Home(String);

impl Home {
    fn file(&self) -> PathBuf {
        Path::new(&self.0).join("ochre/pipelines")
    }

    fn settings<'a>(&'a self, more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        [&[("XDG_CACHE_HOME", &*self.0), ("OCHRE_CACHE_SIZE", "")], more].concat()
    }

    /// Runs [`program`], and returns what it printed.
    fn run(&self, constants: Range<u32>, more: &[(&str, &str)]) -> Result<String> {
        let constants = format!("{constants:?}");
        run_tests(&test_name(), Driver::Ochre, &self.settings(&[&[(CONSTANTS, &*constants)], more].concat()))
    }

    fn hits(&self, constants: Range<u32>, more: &[(&str, &str)]) -> Result<usize> {
        Ok(self.run(constants, more)?.matches("<hit>").count())
    }
}

fn scenario(play: impl FnOnce(&Home) -> Result<()>) -> Result<()> {
    if is_child() {
        return program();
    }
    let home = Home(format!("{}/{} {}", env!("CARGO_TARGET_TMPDIR"), test_name(), std::process::id()));
    fs::create_dir_all(&home.0)?;
    play(&home)?;
    Ok(fs::remove_dir_all(&home.0)?)
}

#[test]
fn a_second_run_compiles_no_pipeline_of_any_kind() -> Result<()> {
    let kinds = [
        "suite::dispatch::scratch_grows",
        "suite::draws::each_view",
        "suite::meshes::the_task_rings",
        "suite::rays::libraries_recurse",
        "suite::rays::an_update_follows",
        "graphs::cases::each_lane_reaches",
        "graphs::mesh::mesh_nodes_take_grids",
    ];
    scenario(|home| {
        let mut before = Vec::new();
        for test in kinds {
            let run = || {
                run_tests(test, Driver::Ochre, &home.settings(&[("OCHRE_CACHE_SIZE", "8m")]))?;
                anyhow::Ok(fs::read(home.file())?)
            };
            let (cold, warm) = (run()?, run()?);
            assert!(cold.len() > before.len() && warm == cold, "{test}");
            before = warm;
        }
        Ok(())
    })
}

#[test]
fn another_chip_or_switch_misses_and_pushes_nothing_out() -> Result<()> {
    scenario(|home| {
        for expected in [0, 3] {
            for other in [("OCHRE_DEVICE", "sim:navi31"), ("OCHRE_DEVICE", "sim:navi33"), ("OCHRE_DEBUG", "wave32")] {
                assert_eq!(home.hits(0..3, &[other])?, expected, "{other:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn it_is_on_by_default_under_the_home_folder_unless_turned_off() -> Result<()> {
    scenario(|home| {
        let (folder, by_home) =
            (Path::new(&home.0).join(".cache"), [("XDG_CACHE_HOME", "relative"), ("HOME", &home.0)]);
        for off in [("OCHRE_CACHE_SIZE", "0"), ("OCHRE_CACHE_SIZE", "Off"), ("OCHRE_DEBUG", "nocache")] {
            home.run(0..1, &[by_home[0], by_home[1], off])?;
            assert!(!folder.exists(), "{off:?}");
        }
        assert_eq!([home.hits(0..2, &by_home)?, home.hits(0..3, &by_home)?], [0, 2]);
        assert_eq!(folder.join("ochre/pipelines").metadata()?.permissions().mode() & 0o777, 0o600);
        let output = home.run(0..1, &[("OCHRE_CACHE_SIZE", "plenty")])?;
        assert!(output.contains("OCHRE_CACHE_SIZE: \"plenty\" is neither") && home.file().exists(), "{output}");
        Ok(())
    })
}

#[test]
fn a_warm_cache_hides_no_dump() -> Result<()> {
    scenario(|home| {
        home.run(0..1, &[])?;
        for (word, text) in [("isa", "s_endpgm"), ("spirv", "OpSpecConstant"), ("stats", "VGPRs"), ("pm4", "<hit>")] {
            assert!(home.run(0..1, &[("OCHRE_DUMP", word)])?.contains(text), "{word}");
        }
        Ok(())
    })
}

#[test]
fn a_damaged_file_causes_misses_and_then_heals() -> Result<()> {
    scenario(|home| {
        home.run(0..8, &[SMALLEST])?;
        let (whole, mut random) = (fs::read(home.file())?, fastrand::Rng::with_seed(1));
        for round in 0..12 {
            let mut damaged = whole.clone();
            match round % 3 {
                0 => damaged.truncate(random.usize(..whole.len())),
                1 => (0..30).for_each(|_| damaged[random.usize(..whole.len())] ^= 1 << random.u32(..8)),
                _ => random.fill(&mut damaged[..whole.len() * round / 12]),
            }
            fs::write(home.file(), damaged)?;
            assert!(home.hits(0..8, &[SMALLEST])? < 8, "round {round}");
            // A damaged head can put the new entries over some that were whole.
            assert!((0..8).any(|_| home.hits(0..8, &[SMALLEST]).is_ok_and(|hits| hits == 8)), "round {round}");
        }
        Ok(())
    })
}

#[test]
fn a_full_disk_is_reported_once_and_keeps_what_was_there() -> Result<()> {
    scenario(|home| {
        home.run(0..3, &[])?;
        for room in ["0", "100"] {
            let output = home.run(0..6, &[(ROOM, room)])?;
            assert_eq!([COMPLAINT, "<hit>"].map(|text| output.matches(text).count()), [1, 3], "{output}");
        }
        assert_eq!([home.hits(0..6, &[])?, home.hits(0..6, &[])?], [3, 6]);
        Ok(())
    })
}

#[test]
fn a_home_that_cannot_be_written_is_reported_once_and_a_read_only_file_still_serves() -> Result<()> {
    scenario(|home| {
        // Not even root can make a folder there.
        let output = home.run(0..3, &[("XDG_CACHE_HOME", ""), ("HOME", "/proc/self")])?;
        assert_eq!([COMPLAINT, "<miss>"].map(|text| output.matches(text).count()), [1, 3], "{output}");
        home.run(0..3, &[])?;
        fs::set_permissions(home.file(), Permissions::from_mode(0o400))?;
        // This thread's children then heed the mode even as root. Other users cannot do this, and need not.
        const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0) };
        assert_eq!([home.hits(0..6, &[])?, home.hits(0..6, &[])?], [3, 3]);
        Ok(())
    })
}

/// Where the kill lands is chance. The ring's own test stops a write at every byte.
#[test]
fn a_killed_program_leaves_its_work_to_the_next() -> Result<()> {
    scenario(|home| {
        for first in [0, 1000, 2000] {
            let constants = format!("{:?}", first..u32::MAX);
            let mut command = tests_command(&test_name(), Driver::Ochre, &home.settings(&[(CONSTANTS, &constants)]))?;
            let mut child = command.stdout(Stdio::piped()).spawn()?;
            let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines().map_while(Result::ok);
            let sixth_miss = lines.by_ref().filter(|line| line.contains("<miss>")).nth(5);
            child.kill()?;
            child.wait()?;
            assert!(sixth_miss.is_some() && home.hits(first..first + 20, &[])? >= 5);
            assert_eq!(home.hits(first..first + 20, &[])?, 20);
        }
        Ok(())
    })
}

#[test]
fn programs_share_a_small_cache_at_once_within_its_size() -> Result<()> {
    scenario(|home| {
        // A file from a time when more was allowed.
        home.run(0..1, &[])?;
        let start = |constants| {
            let settings = home.settings(&[SMALLEST, (CONSTANTS, constants)]);
            anyhow::Ok(tests_command(&test_name(), Driver::Ochre, &settings)?.stdout(Stdio::null()).spawn()?)
        };
        for mut child in [start("0..200")?, start("0..200")?, start("100..300")?] {
            assert!(child.wait()?.success());
        }
        assert!((60 << 10..=64 << 10).contains(&home.file().metadata()?.len()));
        assert_eq!([home.hits(300..304, &[SMALLEST])?, home.hits(300..304, &[SMALLEST])?], [0, 4]);
        Ok(())
    })
}
