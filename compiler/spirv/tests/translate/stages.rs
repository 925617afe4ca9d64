//! The interfaces of the graphics stages, and the addresses of image instructions.

use std::collections::BTreeSet;

use ochre_ir::{
    AccessFlags, Dim, Extras, FragmentModes, ImageOp, Level, MeshInfo, Op, Shader, Slot, StageOp, Topology,
};

use crate::support::{module, translate};

const FRAGMENT: &str = include_str!("modules/fragment.spvasm");
const MESH: &str = include_str!("modules/mesh.spvasm");

/// The words that are read, and those that are written.
fn varyings(shader: &Shader) -> [Vec<(Slot, u8)>; 2] {
    let mut words = [BTreeSet::new(), BTreeSet::new()];
    for (_, inst) in shader.iter() {
        match inst.op {
            Op::Stage(StageOp::Interpolate(v) | StageOp::Flat(v) | StageOp::ReadMeshOutput(v)) => {
                words[0].insert((v.slot, v.word))
            }
            Op::Stage(StageOp::Output(v) | StageOp::MeshOutput(v)) => words[1].insert((v.slot, v.word)),
            _ => continue,
        };
    }
    words.map(Vec::from_iter)
}

fn run(slot: Slot, words: std::ops::Range<u8>) -> Vec<(Slot, u8)> {
    words.map(|word| (slot, word)).collect()
}

#[test]
fn a_fragment_shader_names_each_word_of_its_interface() {
    let shader = translate(&module(FRAGMENT)).unwrap();
    let read = [run(Slot::Generic, 4..16), run(Slot::Generic, 22..24), run(Slot::Layer, 0..1)].concat();
    assert_eq!(varyings(&shader), [read, [run(Slot::Color, 4..8), run(Slot::Depth, 0..1)].concat()]);
    // Its input attachment has no index.
    assert_eq!(shader.info.fragment, FragmentModes::DEPTH_GREATER | FragmentModes::READS_DEPTH);
    let per_sample = translate(&module(&FRAGMENT.replace("Centroid", "Sample"))).unwrap();
    assert!(per_sample.info.fragment.contains(FragmentModes::PER_SAMPLE));
}

#[test]
fn image_addresses_hold_what_their_instructions_say() {
    let shader = translate(&module(FRAGMENT)).unwrap();
    let images = shader.iter().filter_map(|(_, inst)| match inst.op {
        Op::Image(image) => Some((image, shader.ty(inst.args[1]).words())),
        _ => None,
    });
    let images: Vec<_> = images.collect();
    let found: Vec<_> =
        images.iter().map(|&(image, words)| (image.op, image.dim, image.level, image.extras, words)).collect();
    let none = Extras::empty();
    let expected = [
        (ImageOp::Sample, Dim::Cube, Level::Gradients, Extras::CLAMP, 4 + 3 + 1),
        (ImageOp::QueryLevel, Dim::Cube, Level::Implicit, none, 3),
        (ImageOp::Sample, Dim::D2, Level::Bias, Extras::OFFSET | Extras::COMPARE, 3 + 2),
        (ImageOp::Gather, Dim::D2, Level::Zero, Extras::OFFSET, 1 + 2),
        (ImageOp::Gather, Dim::D2, Level::Zero, none, 2),
        (ImageOp::Load, Dim::D2, Level::Explicit, none, 2 + 1),
        (ImageOp::Load, Dim::D3, Level::Zero, none, 3),
        (ImageOp::Store, Dim::D3, Level::Zero, none, 3),
        (ImageOp::Atomic(ochre_ir::AtomicOp::Add), Dim::D3, Level::Zero, none, 3),
        (ImageOp::Load, Dim::D2SamplesArray, Level::Zero, none, 4),
    ];
    assert_eq!(found, expected);
    assert_eq!(images[0].0.flags, AccessFlags::NON_UNIFORM | AccessFlags::READ_ONLY);
    assert_eq!(images[6].0.flags, AccessFlags::COHERENT);
}

#[test]
fn a_mesh_shader_writes_only_the_cells_that_its_indices_can_reach() {
    let shader = translate(&module(MESH)).unwrap();
    let written = [
        run(Slot::Position, 0..4),
        run(Slot::ClipDistance, 0..2),
        run(Slot::PerPrimitive, 9..10),
        run(Slot::FlatIndices, 0..1),
        run(Slot::Count, 0..1),
    ];
    assert_eq!(varyings(&shader), [run(Slot::Position, 3..4), written.concat()]);
    let info =
        MeshInfo { is_nv: true, payload_bytes: 32, topology: Topology::Lines, max_vertices: 8, max_primitives: 4 };
    assert_eq!(shader.info.mesh, info);
}

#[test]
fn misplaced_and_oversized_declarations_are_named() {
    for (text, old, new, cause) in [
        (MESH, "OutputVertices 8", "OutputVertices 257", "OutputVertices is 257, and the limit is 256"),
        (MESH, "Offset 16", "Offset 16384", "task payload takes 16400 bytes"),
        (MESH, "MeshNV", "MeshEXT", "can be PerViewNV"),
        (MESH, "%Vertex 0 PerViewNV", "%Vertex 0 PerTaskNV", "only a whole block can be PerTaskNV"),
        (MESH, "%count BuiltIn", "%count PerTaskNV OpDecorate %count BuiltIn", "is PerTaskNV, but"),
        (MESH, "1 BuiltIn ClipDistance", "1 BuiltIn TessLevelInner", "the TessLevelInner built-in"),
        (FRAGMENT, "%color Location 1", "%color PerPrimitiveEXT", "can be PerPrimitive"),
        (FRAGMENT, "%inputs Location 1", "%inputs Location 30", "location 32, and there are only 32"),
        (FRAGMENT, "%wide Location 5", "%wide Flat", "no Location"),
    ] {
        let error = translate(&module(&text.replace(old, new))).map(drop).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
