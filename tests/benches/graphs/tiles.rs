//! Tile classification. A workgroup gathers the materials of a tile of 16 by 16 pixels, and hands the tile to the
//! shader for that mixture.
//!
//! The buffer holds the materials, then the picture, then for the hand-written version each shader's indirect
//! arguments and list of tiles.

use anyhow::Result;
use ochre_client::{Family, Gpu};

use crate::source::{Source, mix, read, when, write};
use crate::{churn, dispatch_indirect, load, pipeline, run_graph, store};

pub const LEVELS: u32 = 2;
const WIDTH: u32 = 1920;
const HEIGHT: u32 = 1080;
const GRID: [u32; 3] = [WIDTH / 16, HEIGHT.div_ceil(16), 1];
/// The last row of tiles hangs over the picture's edge.
const PIXELS: u32 = WIDTH * GRID[1] * 16;
const CLASSES: u32 = 3;
const LISTS: u32 = 2 * PIXELS;
const LIST_WORDS: u32 = 4 + GRID[0] * GRID[1];
/// Each material in a tile costs this many rounds of hashing.
const ROUNDS: u32 = 12;

/// The number of this invocation's pixel, from that of its tile's first.
fn locate_pixel() -> String {
    format!(
        "%column = OpBitwiseAnd %u32 %lid %_15  %row = OpShiftRightLogical %u32 %lid %_4  %rows = OpIMul %u32 %row %_{WIDTH}
        %within = OpIAdd %u32 %rows %column  %pixel = OpIAdd %u32 %tile %within {}",
        load("material", "%pixel")
    )
}

fn classify(as_graph: bool, classes: u32) -> Source {
    let mut source = Source::compute(256)
        .then(&format!(
            "%left = OpIMul %u32 %gx %_16  %top = OpIMul %u32 %gy %_{}  %tile = OpIAdd %u32 %top %left",
            16 * WIDTH
        ))
        .then(&locate_pixel())
        .then(&format!(
            "%leads = OpIEqual %bool %lid %_0  %clears = OpCopyObject %bool %leads {}",
            when("clears", "OpStore %seen %_0")
        ))
        .then("OpControlBarrier %_2 %_2 %_264  %bit = OpShiftLeftLogical %u32 %_1 %material")
        .then("%before = OpAtomicOr %u32 %seen %_2 %_0 %bit  OpControlBarrier %_2 %_2 %_264")
        .then("%mask = OpLoad %u32 %seen  %class = OpISub %u32 %mask %_1");
    source.declarations += "%shared_word = OpTypePointer Workgroup %u32  %seen = OpVariable %shared_word Workgroup";
    source.interface += " %seen";
    if !as_graph {
        return source.then(&when(
            "leads",
            &format!(
                "%offset = OpIMul %u32 %class %_{LIST_WORDS}  %list = OpIAdd %u32 %offset %_{LISTS}
                %slot = OpFunctionCall %u32 %add %list %_1  %entries = OpIAdd %u32 %list %_4  %at = OpIAdd %u32 %entries %slot {}",
                store("tile", "%at")
            ),
        ));
    }
    (source
        .mode("MaxNumWorkgroupsAMDX %_512 %_512 %_1")
        .payload("Grid", &[("u32x3", 0)])
        .payload("Tile", &[("u32", 0)]))
    .decorate("OpMemberDecorate %Grid 0 PayloadDispatchIndirectAMDX")
    .input("Grid", 1)
    .output("Shade", "shade", "Tile", 1)
    .decorate(&format!("OpDecorateId %Shade PayloadNodeArraySizeAMDX %_{classes}"))
    .then("%next = OpAllocateNodePayloadsAMDX %Shade_ptr %_2 %_1 %class")
    .then(&when("leads", &write("tile", "%next", "%_0", 0)))
    .then("OpEnqueueNodePayloadsAMDX %next")
}

fn shade(as_graph: bool, class: u32) -> Source {
    let source = if as_graph {
        let source = Source::compute(256).mode("StaticNumWorkgroupsAMDX %_1 %_1 %_1").payload("Tile", &[("u32", 0)]);
        source.input("Tile", 1).then(&read("tile", "%in", "%_0", 0))
    } else {
        let entry = format!("%at = OpIAdd %u32 %gx %_{} {}", LISTS + class * LIST_WORDS + 4, load("tile", "%at"));
        Source::compute(256).then(&entry)
    };
    (source.then(&locate_pixel()))
        .then(&format!("%own = OpIAdd %u32 %pixel %_{class}  %seed = OpBitwiseXor %u32 %own %material"))
        .then(&churn("colour", "%seed", ROUNDS * (class % CLASSES + 1).count_ones()))
        .then(&format!("%to = OpIAdd %u32 %pixel %_{PIXELS} {}", store("colour", "%to")))
}

/// The classifier, and then shaders to make up `count`.
pub fn array(as_graph: bool, count: u32) -> Vec<Source> {
    [classify(as_graph, count - 1)].into_iter().chain((0..count - 1).map(|class| shade(as_graph, class))).collect()
}

pub fn run(gpu: &Gpu, as_graph: bool) -> Result<Vec<u32>> {
    let mut words = Vec::from_iter((0..PIXELS).map(|pixel| mix(pixel % WIDTH / 50, pixel / WIDTH / 50) & 1));
    words.resize((LISTS + CLASSES * LIST_WORDS) as usize, 0);
    words[LISTS as usize..].chunks_mut(LIST_WORDS as usize).for_each(|list| list[..3].copy_from_slice(&[0, 1, 1]));
    let (buffer, sources) = (gpu.buffer(&words)?, array(as_graph, 1 + CLASSES));
    if as_graph {
        let names = [(c"classify", 0)].into_iter().chain((0..).map(|class| (c"shade", class)));
        run_graph(
            gpu,
            &Vec::from_iter(names.zip(sources).map(|((name, index), source)| (name, index, source))),
            &GRID,
            buffer,
        )?;
    } else {
        let pipelines = sources.iter().map(|source| pipeline(gpu, source)).collect::<Result<Vec<_>>>()?;
        gpu.run(Family::Compute, |commands| {
            commands.bind(pipelines[0], &[buffer]);
            commands.dispatch(GRID);
            commands.barrier();
            for (class, &pipeline) in (0..).zip(&pipelines[1..]) {
                commands.bind(pipeline, &[buffer]);
                dispatch_indirect(commands, buffer, LISTS + class * LIST_WORDS);
            }
        })?;
    }
    Ok(buffer.read()[PIXELS as usize..LISTS as usize].to_vec())
}
