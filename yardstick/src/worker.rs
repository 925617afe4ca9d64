//! The process that takes measurements for a [supervisor](crate::supervise).
//!
//! It opens the device and prints its description. It then reads a [`Job`] from each line, and prints an [`Answer`].

use anyhow::{Result, ensure};
use ash::vk;
use serde::{Deserialize, Serialize};

use crate::cases::Modules;
use crate::clock::timed;
use crate::device::{COMPLAINT, Gpu, Missing};
use crate::rig::Rig;
use crate::table::Values;
use crate::{latency, memory, outputs, overhead, pipelines};

/// Tells the worker's lines from whatever the driver prints.
pub const MARK: &str = "@yardstick\t";

#[derive(Serialize, Deserialize)]
pub enum Job {
    Time(Modules),
    Statistics(Modules),
    Memory(Modules),
    Latency {
        modules: Modules,
        prints_listing: bool,
    },
    Outputs(outputs::Run),
    Overhead(overhead::Call),
    /// What opening the device took.
    Startup,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub peak_rss_kb: u64,
    /// An error is the row's new status.
    pub outcome: Result<Values, String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    timeout: u32,
    #[arg(long)]
    validate: bool,
}

pub fn run(Args { timeout, validate }: Args) -> Result<()> {
    unsafe {
        libc::alarm(timeout);
        let (gpu, startup) = timed(|| Gpu::open(validate))?;
        let rig = Rig::new(gpu)?;
        println!("{MARK}{}", rig.gpu.description);
        let mut warmed = Vec::new();
        for line in std::io::stdin().lines() {
            libc::alarm(timeout);
            let result = match serde_json::from_str(&line?)? {
                Job::Time(modules) => pipelines::time(&rig, &modules, &mut warmed),
                Job::Statistics(modules) => pipelines::statistics(&rig, &modules),
                Job::Memory(modules) => pipelines::memory(&rig, &modules),
                Job::Latency { modules, prints_listing } => latency::measure(&rig, &modules, prints_listing),
                Job::Outputs(run) => outputs::measure(&rig, &run),
                Job::Overhead(call) => overhead::seconds_per_call(&rig, call).map(overhead::values),
                Job::Startup => Ok(overhead::values(startup.cpu)),
            };
            // Every later job would fail too.
            if let Err(error) = &result {
                ensure!(error.downcast_ref() != Some(&vk::Result::ERROR_DEVICE_LOST), "the device is lost");
            }
            let outcome = match (COMPLAINT.lock().unwrap().take(), result) {
                (Some(complaint), _) => Err(format!("invalid {complaint}")),
                (_, Err(error)) if error.is::<Missing>() => Err(format!("missing {error}")),
                (_, result) => result.map_err(|error| format!("failed {error}")),
            };
            println!("{MARK}{}", serde_json::to_string(&Answer { peak_rss_kb: memory::peak_kb()?, outcome })?);
        }
    }
    Ok(())
}
