//! `yardstick latency`: one static estimate of a wave's cycles, from any driver's gfx11 machine code.

mod flow;

use std::path::PathBuf;

use anyhow::{Context, Result};
use ash::{khr, vk};
use ochre_hw::WaveSize;

use crate::cases::{self, Modules, Selection};
use crate::device::Missing;
use crate::pipeline::{Layout, Pipeline};
use crate::reflect;
use crate::rig::Rig;
use crate::supervise::{self, Options, Summary};
use crate::table::{self, Values};
use crate::worker::Job;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long)]
    out: PathBuf,
    /// Also print each instruction after its share of the cycles and of the busy cycles
    #[arg(long)]
    listing: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<()> {
    let (mut cases, mut summary) = (args.selection.cases()?, Summary::default());
    let job = |modules| Job::Latency { modules, prints_listing: args.listing };
    supervise::pass(cases::jobs(&mut cases, job), &args.options, &mut summary)?;
    table::write(&args.out, &summary.to_string(), &cases::rows(cases))
}

/// The sums over a pipeline's shaders.
pub unsafe fn measure(rig: &Rig, modules: &Modules, prints_listing: bool) -> Result<Values> {
    let executables = rig.gpu.executables.as_ref().ok_or(Missing("pipeline executable properties".into()))?;
    let shaders = modules.load()?;
    let layout = Layout::new(rig.gpu, &shaders)?;
    let pipeline = Pipeline::new(&layout, &shaders, vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR)?;
    let mut values = Values::new();
    let info = vk::PipelineInfoKHR::default().pipeline(pipeline.handle);
    for (executable, index) in executables.get_pipeline_executable_properties(&info)?.iter().zip(0..) {
        let info = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.handle).executable_index(index);
        let wave = if executable.subgroup_size == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let flow::Estimate { cycles, loops, listing } = flow::estimate(&machine_code(executables, &info)?, wave)?;
        if prints_listing {
            eprintln!("; {}, {wave:?}", executable.name_as_c_str()?.to_string_lossy());
            for (inst, share) in &listing {
                eprintln!("{:7} {:6}  {}", share.latency, share.busy, inst.display(wave));
            }
        }
        let counts = [cycles.latency, cycles.busy, loops as u64, listing.len() as u64];
        for (column, count) in ["cycles", "busy_cycles", "loops", "instructions"].into_iter().zip(counts) {
            *values.entry(column.into()).or_default() += count as f64;
        }
    }
    Ok(values)
}

/// Ochre gives the bytes themselves. RADV gives assembly, with each instruction's words in a comment.
unsafe fn machine_code(
    executables: &khr::pipeline_executable_properties::Device,
    info: &vk::PipelineExecutableInfoKHR,
) -> Result<Vec<u32>> {
    let mut forms = executables.get_pipeline_executable_internal_representations(info)?;
    let mut contents = Vec::from_iter(forms.iter().map(|form| vec![0u8; form.data_size]));
    forms.iter_mut().zip(&mut contents).for_each(|(form, content)| form.p_data = content.as_mut_ptr().cast());
    let fill = executables.fp().get_pipeline_executable_internal_representations_khr;
    fill(executables.device(), info, &mut (forms.len() as u32), forms.as_mut_ptr()).result()?;

    let content_of = |name| forms.iter().position(|form| form.name_as_c_str() == Ok(name)).map(|it| &contents[it]);
    let bytes = content_of(c"Machine code").map(|bytes| reflect::words(bytes));
    let code = bytes.or_else(|| Some(commented_words(&String::from_utf8_lossy(content_of(c"Assembly")?))));
    code.filter(|code| !code.is_empty()).context("the driver does not show its machine code")
}

fn commented_words(assembly: &str) -> Vec<u32> {
    let (mut code, mut last) = (Vec::new(), Vec::new());
    for line in assembly.lines().map(str::trim) {
        if let Some((_, comment)) = line.rsplit_once(';') {
            last = Vec::from_iter(comment.split_whitespace().map_while(|word| u32::from_str_radix(word, 16).ok()));
            code.extend(&last);
        } else if let Some(times) =
            line.strip_prefix("(then repeated ").and_then(|it| it.split(' ').next()?.parse().ok())
        {
            code.extend(last.repeat(times));
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_read_from_comments_with_their_repeats() {
        let text =
            "BB0:\n\ts_add_u32 s4, s4, 0xb0 ; 8004ff04 000000b0\n\ts_nop 0 ; bf800000\n\t(then repeated 2 times)\n";
        assert_eq!(commented_words(text), [0x8004_ff04, 0xb0, 0xbf80_0000, 0xbf80_0000, 0xbf80_0000]);
    }
}
