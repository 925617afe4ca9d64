//! Compiled shaders as bytes, which only the same build of the driver reads back.

use std::sync::Arc;

use ochre_compiler::{Binary, Statistics};
use ochre_hw::WaveSize;
use ochre_hw::regs::ExportFormat;
use ochre_ir::abi::UserData;
use ochre_ir::node::NodeInfo;
use ochre_ir::{FragmentModes, MeshInfo, Topology};
use ochre_stages::{FragmentInterface, GeometryInterface, Linked, Parameter, ParameterKind, Stages};

type Words<'a> = std::slice::Iter<'a, [u8; 4]>;

/// A value that can be kept as a list of words.
pub trait Serial: Sized {
    fn write(&self, bytes: &mut Vec<u8>);
    fn read(words: &mut Words) -> Option<Self>;
}

pub fn write(value: &impl Serial) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.write(&mut bytes);
    bytes
}

pub fn read<T: Serial>(bytes: &[u8]) -> Option<T> {
    T::read(&mut bytes.as_chunks().0.iter())
}

/// Types that are one word, each with its conversion to and from that.
macro_rules! words {
    ($($type:ty: |$value:ident| $to:expr, |$word:ident| $from:expr;)*) => {$(
        impl Serial for $type {
            fn write(&self, bytes: &mut Vec<u8>) {
                let $value = *self;
                bytes.extend(u32::to_le_bytes($to));
            }

            fn read(words: &mut Words) -> Option<Self> {
                let $word = u32::from_le_bytes(*words.next()?);
                $from
            }
        }
    )*};
}

words! {
    u32: |it| it, |word| Some(word);
    u8: |it| it.into(), |word| word.try_into().ok();
    bool: |it| it.into(), |word| Some(word != 0);
    WaveSize: |it| it.lanes(), |word| Self::from_lanes(word);
    ExportFormat: |it| it.0.into(), |word| word.try_into().ok().map(Self);
    FragmentModes: |it| it.bits().into(), |word| Self::from_bits(word.try_into().ok()?);
    UserData: |it| u32::from_le_bytes(encode(it)), |word| decode(word.to_le_bytes());
    Topology: |it| it as u32, |word| [Self::Points, Self::Lines, Self::Triangles].into_iter().find(|&it| it as u32 == word);
    ParameterKind: |it| it as u32,
        |word| [Self::Smooth, Self::Flat, Self::PointCoord, Self::PerPrimitive].into_iter().find(|&it| it as u32 == word);
}

/// Structures, each with all of its fields.
macro_rules! structures {
    ($($type:ty { $($field:ident),* })*) => {$(
        impl Serial for $type {
            fn write(&self, bytes: &mut Vec<u8>) {
                $(self.$field.write(bytes);)*
            }

            fn read(words: &mut Words) -> Option<Self> {
                Some(Self { $($field: Serial::read(words)?),* })
            }
        }
    )*};
}

structures! {
    Binary { code, rsrc1, rsrc2, rsrc3, wave_size, workgroup_size, scratch_bytes_per_wave, user_data, node, statistics }
    Linked<Binary> { stages, geometry, fragment }
    Stages<Binary> { task, geometry, fragment }
    GeometryInterface {
        attributes, positions, writes_point_size, writes_layer, writes_viewport, writes_shading_rate,
        layer_per_primitive, clip_distances, cull_distances, vertex_parameters, primitive_parameters, mesh
    }
    MeshInfo { is_nv, payload_bytes, topology, max_vertices, max_primitives }
    FragmentInterface {
        parameters, inputs, color_formats, color_mask, depth_format, writes_depth, writes_stencil, writes_sample_mask,
        demotes, writes_memory, modes
    }
    Parameter { kind, slot }
}

impl Serial for Statistics {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.iter().for_each(|statistic| statistic.value.write(bytes));
    }

    fn read(words: &mut Words) -> Option<Self> {
        Self::from_values(|| u32::read(words))
    }
}

/// In its text form.
impl Serial for Arc<NodeInfo> {
    fn write(&self, bytes: &mut Vec<u8>) {
        write_list(self.to_string().as_bytes(), bytes);
    }

    fn read(words: &mut Words) -> Option<Self> {
        String::from_utf8(Vec::read(words)?).ok()?.parse().ok().map(Arc::new)
    }
}

fn write_list<T: Serial>(items: &[T], bytes: &mut Vec<u8>) {
    (items.len() as u32).write(bytes);
    items.iter().for_each(|item| item.write(bytes));
}

impl<T: Serial> Serial for Vec<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        write_list(self, bytes);
    }

    fn read(words: &mut Words) -> Option<Self> {
        (0..u32::read(words)?).map(|_| T::read(words)).collect()
    }
}

impl<T: Serial, const N: usize> Serial for [T; N] {
    fn write(&self, bytes: &mut Vec<u8>) {
        write_list(self, bytes);
    }

    fn read(words: &mut Words) -> Option<Self> {
        Vec::read(words)?.try_into().ok()
    }
}

impl<T: Serial> Serial for Option<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        write_list(self.as_slice(), bytes);
    }

    fn read(words: &mut Words) -> Option<Self> {
        Some(Vec::read(words)?.pop())
    }
}

fn encode(data: UserData) -> [u8; 4] {
    let (kind, index) = match data {
        UserData::SetTable => (0, 0),
        UserData::Set(set) => (1, set),
        UserData::DynamicBuffers => (2, 0),
        UserData::PushConstants => (3, 0),
        UserData::GridSize(axis) => (4, axis),
        UserData::PushWord(word) => (5, word),
        UserData::BaseVertex => (6, 0),
        UserData::BaseInstance => (7, 0),
        UserData::DrawIndex => (8, 0),
        UserData::TaskRingEntry => (9, 0),
        UserData::FirstTask => (10, 0),
        UserData::ViewIndex => (11, 0),
        UserData::VertexAttributes => (12, 0),
        UserData::AttributeRing => (13, 0),
        UserData::TaskRings => (14, 0),
        UserData::SampleCount => (15, 0),
        UserData::Node(word) => (24, word),
    };
    [kind, index, 0, 0]
}

fn decode(bytes @ [_, index, ..]: [u8; 4]) -> Option<UserData> {
    use UserData::*;
    let candidates = [
        SetTable,
        Set(index),
        DynamicBuffers,
        PushConstants,
        GridSize(index),
        PushWord(index),
        Node(index),
        BaseVertex,
        BaseInstance,
        DrawIndex,
        TaskRingEntry,
        FirstTask,
        ViewIndex,
        VertexAttributes,
        AttributeRing,
        TaskRings,
        SampleCount,
    ];
    candidates.into_iter().find(|&data| encode(data) == bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_comes_back_the_same() {
        use UserData::*;
        let binary = Binary {
            code: vec![1, 2, 3],
            rsrc1: 4,
            rsrc2: 5,
            rsrc3: 6,
            wave_size: WaveSize::Wave64,
            workgroup_size: [7, 8, 9],
            scratch_bytes_per_wave: 256,
            user_data: vec![SetTable, Set(3), DynamicBuffers, PushConstants, GridSize(2), Node(4), PushWord(63)],
            node: Some(Arc::new(r#"node index=1 enqueues "b" limit=2"#.parse().unwrap())),
            statistics: Statistics { vgprs: 24, vopd: 2, ..Statistics::default() },
        };
        let bytes = write(&binary);
        assert_eq!(read(&bytes), Some(binary));
        assert_eq!(read::<Binary>(&bytes[..40]), None);
    }
}
