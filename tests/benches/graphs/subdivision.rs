//! Recursive subdivision. Seven cells in eight divide in four, down to a depth of nine, and the rest are shaded.
//!
//! A cell is its path from the root, after a leading 1. The buffer has a word for each possible cell. For the
//! hand-written version there follows a list for each level: indirect arguments, a count, and cells. That version
//! allocates as a careful author would, with one atomic for a whole subgroup.

use anyhow::Result;
use ochre_client::{Family, Gpu};

use crate::source::{Source, read, when, write};
use crate::{churn, dispatch_indirect, load, pipeline, run_graph, store};

const DEPTH: u32 = 9;
pub const LEVELS: u32 = DEPTH + 2;
const CELLS: u32 = 2 << (2 * DEPTH);
const LIST_WORDS: u32 = 4 + CELLS / 2;
const ROUNDS: u32 = 12;

fn list(level: u32) -> u32 {
    CELLS + level * LIST_WORDS
}

/// Needs `%cell` and `%may`. The first two levels always divide.
fn decide() -> String {
    churn("error", "%cell", ROUNDS)
        + " %low = OpBitwiseAnd %u32 %error %_7  %rough = OpINotEqual %bool %low %_0  %large = OpULessThan %bool %cell %_16
        %wants = OpLogicalOr %bool %rough %large  %splits = OpLogicalAnd %bool %wants %may  %stays = OpLogicalNot %bool %splits
        %first = OpShiftLeftLogical %u32 %cell %_2  %kept = OpCopyObject %u32 %cell"
}

fn children(put: impl Fn(&str, u32) -> String) -> String {
    (0..4).map(|n| format!(" %child{n} = OpIAdd %u32 %first %_{n} {}", put(&format!("child{n}"), n))).collect()
}

fn shade() -> String {
    format!("{} {}", churn("colour", "%cell", ROUNDS), store("colour", "%cell"))
}

fn node() -> Source {
    let source = Source::compute(1).mode("CoalescingAMDX").payload("Cell", &[("u32", 0)]).input("Cell", 1);
    source.then(&read("cell", "%in", "%_0", 0))
}

fn divide_as_node() -> Source {
    (node()
        .mode(&format!("MaxNodeRecursionAMDX %_{DEPTH}"))
        .output("Self", "divide", "Cell", 4)
        .output("Leaf", "shade", "Cell", 1))
    .then("%left = OpLoad %u32 %levels  %may = OpINotEqual %bool %left %_0")
    .then(&decide())
    .then("%four = OpSelect %u32 %splits %_4 %_0  %parts = OpAllocateNodePayloadsAMDX %Self_ptr %_4 %four %_0")
    .then("%one = OpSelect %u32 %splits %_0 %_1  %leaf = OpAllocateNodePayloadsAMDX %Leaf_ptr %_4 %one %_0")
    .then(&when("splits", &children(|name, n| write(name, "%parts", &format!("%_{n}"), 0))))
    .then(&when("stays", &write("kept", "%leaf", "%_0", 0)))
    .then("OpEnqueueNodePayloadsAMDX %parts  OpEnqueueNodePayloadsAMDX %leaf")
}

/// Runs `body` on each `%cell` of the list that the first push constant names.
fn for_each_cell(body: &str) -> Source {
    let fetch =
        format!("%cells = OpIAdd %u32 %list %_4  %at = OpIAdd %u32 %cells %number {} {body}", load("cell", "%at"));
    Source::compute(64)
        .then("%list_at = OpAccessChain %push_word %push %_0 %_0  %list = OpLoad %u32 %list_at")
        .then(&format!("%count_at = OpIAdd %u32 %list %_3 {}", load("count", "%count_at")))
        .then("%start = OpIMul %u32 %gx %_64  %number = OpIAdd %u32 %start %lid  %exists = OpULessThan %bool %number %count")
        .then(&when("exists", &fetch))
}

/// Makes room in a list for `each` cells from every active invocation, from the word `%NAME_slot` on.
fn append(name: &str, list: &str, each: u32) -> String {
    let reserve = format!(
        "%@_total = OpIMul %u32 %@_lanes %_{each}  %@_count = OpIAdd %u32 {list} %_3  %@_old = OpFunctionCall %u32 %add %@_count %@_total
        %@_end = OpIAdd %u32 %@_old %@_total  %@_up = OpIAdd %u32 %@_end %_63  %@_groups = OpShiftRightLogical %u32 %@_up %_6
        %@_groups_at = OpAccessChain %buffer_word %out %_0 {list}  %@_most = OpAtomicUMax %u32 %@_groups_at %_1 %_0 %@_groups"
    );
    let text = format!(
        "%@_mask = OpGroupNonUniformBallot %u32x4 %_3 %true  %@_lanes = OpGroupNonUniformBallotBitCount %u32 %_3 Reduce %@_mask
        %@_rank = OpGroupNonUniformBallotBitCount %u32 %_3 ExclusiveScan %@_mask  %@_leads = OpGroupNonUniformElect %bool %_3
        OpBranch %@_ask  %@_ask = OpLabel {}
        %@_got = OpPhi %u32 %@_old %@_leads_then %_0 %@_ask  %@_base = OpGroupNonUniformBroadcastFirst %u32 %_3 %@_got
        %@_cells = OpIAdd %u32 {list} %_4  %@_from = OpIAdd %u32 %@_cells %@_base  %@_own = OpIMul %u32 %@_rank %_{each}
        %@_slot = OpIAdd %u32 %@_from %@_own",
        when("@_leads", &reserve)
    );
    text.replace('@', name)
}

fn divide_by_hand() -> Source {
    let put = |name: &str, n| {
        format!("%{name}_word = OpIAdd %u32 %parts_slot %_{n} {}", store(name, &format!("%{name}_word")))
    };
    for_each_cell(&format!(
        "%may = OpULessThan %bool %list %_{}  %next = OpIAdd %u32 %list %_{LIST_WORDS} {} {} {}",
        list(DEPTH),
        decide(),
        when("splits", &(append("parts", "%next", 4) + &children(put))),
        when(
            "stays",
            &format!("{} {}", append("leaf", &format!("%_{}", list(DEPTH + 1)), 1), store("kept", "%leaf_slot"))
        ),
    ))
}

pub fn run(gpu: &Gpu, as_graph: bool) -> Result<Vec<u32>> {
    let mut words = vec![0; list(LEVELS) as usize];
    (0..LEVELS).for_each(|level| words[list(level) as usize..][..3].copy_from_slice(&[0, 1, 1]));
    words[list(0) as usize..][..5].fill(1);
    let buffer = gpu.buffer(&words)?;
    if as_graph {
        run_graph(gpu, &[(c"divide", 0, divide_as_node()), (c"shade", 0, node().then(&shade()))], &[1], buffer)?;
    } else {
        let (divide, shade) = (pipeline(gpu, &divide_by_hand())?, pipeline(gpu, &for_each_cell(&shade()))?);
        gpu.run(Family::Compute, |commands| {
            for level in 0..LEVELS {
                let pipeline = if level <= DEPTH { divide } else { shade };
                commands.bind(pipeline, &[buffer]);
                commands.push(pipeline, &[list(level)]);
                dispatch_indirect(commands, buffer, list(level));
                commands.barrier();
            }
        })?;
    }
    Ok(buffer.read()[..CELLS as usize].to_vec())
}
