//! Names shared by the printer and the parser.

use std::fmt::{self, Display, Write};
use std::sync::LazyLock;

use hashbrown::HashMap;

use crate::abi::{MAX_PUSH_CONSTANT_BYTES, MAX_SETS, UserData};
use crate::op::Input;
use crate::shader::Type;

/// A name in quotes. `%` and two hexadecimal digits stand for each byte that is not printable ASCII, that would end the
/// name or the line, or that is among `separators`.
pub(super) fn quoted(name: &str, separators: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        name.bytes().try_for_each(|byte| match char::from(byte) {
            plain @ ' '..='~' if !"\"%;".contains(plain) && !separators.contains(plain) => f.write_char(plain),
            _ => write!(f, "%{byte:02x}"),
        })?;
        f.write_char('"')
    })
}

pub(super) fn unquote(text: &str) -> Option<String> {
    let mut parts = text.strip_prefix('"')?.strip_suffix('"')?.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

pub(super) fn type_name(ty: Type) -> String {
    match ty {
        Type::Void => "void".into(),
        Type::Bool => "bool".into(),
        Type::Half => "half".into(),
        Type::Words(count) => format!("w{count}"),
    }
}

pub(super) fn type_named(name: &str) -> Option<Type> {
    match name {
        "bool" => Some(Type::Bool),
        "half" => Some(Type::Half),
        _ => name.strip_prefix('w')?.parse().ok().filter(|count| (1..=16).contains(count)).map(Type::Words),
    }
}

fn axis_name(axis: u8) -> char {
    char::from(b'x' + axis)
}

pub(super) fn user_data_name(data: UserData) -> String {
    match data {
        UserData::SetTable => "set_table".into(),
        UserData::Set(set) => format!("set.{set}"),
        UserData::DynamicBuffers => "dynamic_buffers".into(),
        UserData::PushConstants => "push_constants".into(),
        UserData::GridSize(axis) => format!("grid_size.{}", axis_name(axis)),
        UserData::BaseVertex => "first_vertex".into(),
        UserData::BaseInstance => "first_instance".into(),
        UserData::DrawIndex => "draw".into(),
        UserData::TaskRingEntry => "task_ring_entry".into(),
        UserData::FirstTask => "first_task".into(),
        UserData::ViewIndex => "view".into(),
        UserData::VertexAttributes => "vertex_attributes".into(),
        UserData::AttributeRing => "attribute_ring".into(),
        UserData::TaskRings => "task_rings".into(),
        UserData::SampleLocations(word) => format!("sample_locations.{word}"),
        UserData::PrimitiveVertices => "primitive_vertices".into(),
        UserData::Node(index) => format!("node.{index}"),
        UserData::PushWord(index) => format!("push.{index}"),
    }
}

fn all_user_data() -> impl Iterator<Item = UserData> {
    use UserData::*;
    [SetTable, DynamicBuffers, PushConstants, BaseVertex, BaseInstance, DrawIndex, TaskRingEntry, FirstTask]
        .into_iter()
        .chain([ViewIndex, VertexAttributes, AttributeRing, TaskRings, PrimitiveVertices])
        .chain((0..2).map(UserData::SampleLocations))
        .chain((0..3).map(UserData::GridSize))
        .chain((0..crate::abi::NODE_WORDS).map(UserData::Node))
        .chain((0..MAX_SETS as u8).map(UserData::Set))
        .chain((0..(MAX_PUSH_CONSTANT_BYTES / 4) as u8).map(UserData::PushWord))
}

pub(super) fn input_name(input: Input) -> String {
    match input {
        Input::LocalId(axis) => format!("local_id.{}", axis_name(axis)),
        Input::WorkgroupId(axis) => format!("workgroup_id.{}", axis_name(axis)),
        Input::LaneId => "lane_id".into(),
        Input::WaveId => "wave_id".into(),
        Input::Rotations => "rotations".into(),
        Input::DataAddress => "data_address".into(),
        Input::Driver(data) => user_data_name(data),
        Input::UserRegister(index) => format!("user.{index}"),
        Input::Scalar(index) => format!("scalar.{index}"),
        Input::Vector(index) => format!("vector.{index}"),
    }
}

pub(super) fn input_named(name: &str) -> Option<Input> {
    static BY_NAME: LazyLock<HashMap<String, Input>> = LazyLock::new(|| {
        [Input::LaneId, Input::WaveId, Input::DataAddress, Input::Rotations]
            .into_iter()
            .chain((0..3).flat_map(|axis| [Input::LocalId(axis), Input::WorkgroupId(axis)]))
            .chain((0..32).flat_map(|index| [Input::UserRegister(index), Input::Scalar(index), Input::Vector(index)]))
            .chain(all_user_data().map(Input::Driver))
            .map(|input| (input_name(input), input))
            .collect()
    });
    BY_NAME.get(name).copied()
}

/// The set flags' names in lower case, each after a space.
pub(super) fn flag_names(flags: impl bitflags::Flags) -> String {
    flags.iter_names().map(|(name, _)| format!(" {}", name.to_lowercase())).collect()
}
