//! Decides what the driver passes in user registers, and loads the rest.

use super::rebuild::Rebuild;
use crate::abi::{self, UserData};
use crate::info::Stage;
use crate::memory::{Access, Space};
use crate::op::{Input, Op};
use crate::shader::{Shader, Value};

/// Sets go in first, then as many push constants as fit. If some must be loaded, so are those that `is_grouped` tells:
/// a load leaves them aligned, where user registers would have to be copied.
fn choose(wanted: &[UserData], registers: usize, is_grouped: impl Fn(UserData) -> bool) -> Vec<UserData> {
    let mut chosen = wanted.to_vec();
    if wanted.iter().any(|data| matches!(data, UserData::GridSize(_))) {
        chosen.extend((0..3).map(UserData::GridSize));
    }
    if wanted.iter().any(|data| matches!(data, UserData::BaseVertex | UserData::BaseInstance)) {
        chosen.extend([UserData::BaseVertex, UserData::BaseInstance]);
    }
    let settle = |chosen: &mut Vec<UserData>| {
        chosen.sort_unstable();
        chosen.dedup();
    };
    settle(&mut chosen);
    if chosen.len() <= registers {
        return chosen;
    }
    if chosen.iter().any(|data| matches!(data, UserData::PushWord(_))) {
        chosen.retain(|&data| !matches!(data, UserData::PushWord(_)) || !is_grouped(data));
        chosen.push(UserData::PushConstants);
        settle(&mut chosen);
    }
    if chosen.iter().filter(|data| !matches!(data, UserData::PushWord(_))).count() > registers {
        chosen.retain(|data| !matches!(data, UserData::Set(_)));
        chosen.insert(0, UserData::SetTable);
    }
    chosen.truncate(registers);
    chosen
}

/// The inputs from which descriptors are put together.
fn descriptor_words(shader: &Shader) -> Vec<UserData> {
    let mut pending =
        Vec::from_iter(shader.iter().filter(|(_, inst)| inst.op.has_descriptor()).map(|(_, inst)| inst.args[0]));
    let mut words = Vec::new();
    while let Some(value) = pending.pop() {
        match shader[value].op {
            Op::Tuple => pending.extend(shader.operands(value)),
            Op::Input(Input::Driver(data)) if !words.contains(&data) => words.push(data),
            _ => {}
        }
    }
    words
}

fn load_from_launch(r: &mut Rebuild, old: Value, data: UserData) {
    let launch = r.b.input(Input::Scalar(abi::LAUNCH_REGISTER));
    let offset = match data {
        UserData::PushConstants => return r.replace(old, launch),
        UserData::PushWord(word) => 4 * u32::from(word),
        UserData::Set(set) => abi::LAUNCH_SETS_AT + 4 * u32::from(set),
        UserData::DynamicBuffers => abi::LAUNCH_DYNAMIC_BUFFERS_AT,
        _ => unreachable!("a ray-tracing shader has only descriptors and push constants"),
    };
    let new = r.b.load(Access::new(Space::Constant, 4), launch, offset);
    r.replace(old, new);
}

/// Replaces every [`Input::Driver`]. The loads stand at the start, where they merge and their latency overlaps.
pub(super) fn assign(r: &mut Rebuild) {
    let inputs: Vec<(Value, UserData)> = (r.old.iter())
        .filter_map(|(value, inst)| match inst.op {
            Op::Input(Input::Driver(data)) if r.uses.is_live(value) => Some((value, data)),
            _ => None,
        })
        .collect();
    if r.old.info.stage.is_function() {
        return inputs.into_iter().for_each(|(old, data)| load_from_launch(r, old, data));
    }
    let registers = if r.old.info.stage == Stage::Compute { 16 } else { 32 };
    let grouped = std::cell::LazyCell::new(|| descriptor_words(r.old));
    let chosen = choose(&Vec::from_iter(inputs.iter().map(|input| input.1)), registers, |data| grouped.contains(&data));
    let register = |data: UserData| chosen.binary_search(&data).map(|slot| Input::UserRegister(slot as u8));
    for (old, data) in inputs {
        let (holder, index) = match data {
            _ if register(data).is_ok() => (data, None),
            UserData::Set(set) => (UserData::SetTable, Some(set)),
            UserData::PushWord(word) => (UserData::PushConstants, Some(word)),
            _ => unreachable!("only sets and push constants are ever left out"),
        };
        let held = r.b.input(register(holder).expect("what is left out has a pointer"));
        let new = index.map_or(held, |index| r.b.load(Access::new(Space::Constant, 4), held, u32::from(index) * 4));
        r.replace(old, new);
    }
    r.b.info_mut().user_data = chosen;
}
