//! `yardstick threads`: how the creation of many compute pipelines scales with a second thread.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ash::vk;
use parking_lot::Mutex;

use crate::cases::{self, Kind};
use crate::clock;
use crate::device::Gpu;
use crate::pipeline::{Layout, with_stages};
use crate::reflect::Shader;
use crate::table::{self, Row, Values};

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    #[arg(long)]
    out: PathBuf,
    /// How many runs to take the fastest of
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
}

type Infos<'a> = &'a [vk::ComputePipelineCreateInfo<'a>];

/// Takes `batch` pipelines at a time from a queue that `threads` threads share.
unsafe fn create_all(device: &ash::Device, infos: Infos, batch: usize, threads: usize) -> Result<()> {
    let queue = Mutex::new(infos.chunks(batch));
    let work = || -> Result<()> {
        for infos in std::iter::from_fn(|| queue.lock().next()) {
            let created = device.create_compute_pipelines(vk::PipelineCache::null(), infos, None);
            created.map_err(|error| error.1)?.into_iter().for_each(|pipeline| device.destroy_pipeline(pipeline, None));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker only calls the driver"))
    })
}

pub fn run(args: Args) -> Result<()> {
    let cases = cases::find(&args.folders)?.into_iter().filter_map(|case| case.modules);
    let found = cases.filter(|it| it.kind == Kind::Compute).map(|it| it.load()).collect::<Result<Vec<_>>>()?;
    unsafe {
        let gpu = Gpu::open(false)?;
        let with_layout = |shader| Some((Layout::new(&gpu, std::slice::from_ref(&shader)).ok()?, shader));
        let (layouts, shaders): (Vec<_>, Vec<_>) = found.into_iter().flatten().filter_map(with_layout).unzip();
        ensure!(!shaders.is_empty(), "no compute pipeline to measure");
        let module = |shader: &Shader| {
            gpu.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&shader.words), None)
        };
        let modules = shaders.iter().map(module).collect::<Result<Vec<_>, _>>()?;
        let rows = with_stages(&shaders, &modules, |stages| {
            let infos =
                Vec::from_iter((stages.iter().zip(&layouts)).map(|(&stage, layout)| {
                    vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout.handle)
                }));
            let measure = |(name, batch, threads)| {
                let fastest = clock::fastest(args.repeats, || create_all(&gpu.device, &infos, batch, threads))?.wall;
                Ok(Row { values: Values::from([("wall_us".into(), fastest * 1e6)]), ..Row::new(name, "threads") })
            };
            let ways = [("one-thread", 1, 1), ("two-threads", 1, 2), ("one-call", infos.len(), 1)];
            ways.into_iter().map(measure).collect::<Result<Vec<_>>>()
        })?;
        modules.into_iter().for_each(|module| gpu.device.destroy_shader_module(module, None));
        table::write(&args.out, &format!("{}; {} pipelines", gpu.description, shaders.len()), &rows)
    }
}
