//! Three discs, found by a node that keeps dividing squares along their edges. Each square that is left goes to one
//! of eight mesh nodes, chosen by the discs that it lies in.
//!
//! Everything is in whole pixels, and the viewport's side is a power of two, so the picture is exact.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ochre_client::{Gpu, GraphInfo, GraphInput, NodeInfo};

use super::Pixel;

const BACKGROUND: u32 = 0xff18_1410;
/// As `graph.spvasm` declares it.
const RECURSIONS: u32 = 12;
const SMALLEST: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Scene {
    centres: [[i32; 2]; 3],
    radius_squared: i32,
    /// Larger squares are always divided.
    largest: u32,
    /// From pixels to clip space.
    scale: f32,
}

/// A corner's x and y, and a side.
type Square = [u32; 3];

impl Scene {
    fn new([width, height]: [u32; 2]) -> Self {
        let ([x, y], step) = ([width as i32 / 2, height as i32 / 2], height as i32 / 20);
        let centres = [[x, y - 3 * step], [x - 4 * step, y + 3 * step], [x + 4 * step, y + 3 * step]];
        let side = width.next_power_of_two();
        Self { centres, radius_squared: 40 * step * step, largest: side / 16, scale: 2.0 / side as f32 }
    }

    /// A bit for each disc that holds the point.
    fn discs(&self, x: u32, y: u32) -> u32 {
        let holds = |[cx, cy]: [i32; 2]| (x as i32 - cx).pow(2) + (y as i32 - cy).pow(2) < self.radius_squared;
        (0..).zip(self.centres).map(|(bit, centre)| u32::from(holds(centre)) << bit).sum()
    }

    fn divide(&self, [x, y, side]: Square, levels: u32, draw: &mut impl FnMut(Square, u32)) {
        let corners = [[0, 0], [1, 0], [0, 1], [1, 1]];
        let discs = corners.map(|[dx, dy]| self.discs(x + dx * side, y + dy * side));
        if levels > 0 && side > SMALLEST && (side > self.largest || discs != [discs[0]; 4]) {
            let half = side / 2;
            corners.iter().for_each(|[dx, dy]| self.divide([x + dx * half, y + dy * half, half], levels - 1, draw));
        } else {
            draw([x, y, side], discs[0]);
        }
    }
}

pub fn on_gpu(gpu: &Gpu, size: [u32; 2]) -> Result<Vec<Pixel>> {
    let spirv = ochre_spirv_asm::assemble(include_str!("graph.spvasm"))?;
    let (canvas, layout) = (gpu.canvas(size, 1, 0)?, gpu.pipeline_layout(&[])?);
    let stage = |entry| NodeInfo { entry, ..NodeInfo::new(&spirv, entry) };
    let tile =
        |discs| gpu.mesh_node(&canvas, [NodeInfo { index: Some(discs), ..stage(c"tile") }, stage(c"paint")], layout);
    let libraries = (0..8).map(tile).collect::<Result<Vec<_>>>()?;
    let graph =
        gpu.graph(GraphInfo { nodes: &[stage(c"divide")], libraries: &libraries, layout, ..Default::default() })?;
    let sizes = gpu.scratch_sizes(graph)?;
    let scratch = gpu.buffer(&vec![0u8; (sizes.min + 63 * sizes.granularity) as usize])?.into();
    let (entry, side) = (gpu.node_index(graph, c"divide", 0)?, size[0].next_power_of_two());
    let picture = gpu.paint(&canvas, |commands| {
        commands.initialise_graph(graph, scratch);
        commands.barrier();
        commands.render(&canvas, BACKGROUND, || {
            commands.set_viewport(side);
            commands.bind_graph(graph, &[]);
            commands.push(graph, &[Scene::new(size)]);
            commands.dispatch_graph(scratch, &[GraphInput::new(entry, &[[0, 0, side]])]);
        });
    })?;
    Ok(picture.into_iter().map(u32::to_le_bytes).collect())
}

pub fn on_cpu(size @ [width, height]: [u32; 2]) -> Vec<Pixel> {
    let mut picture = vec![BACKGROUND.to_le_bytes(); (width * height) as usize];
    Scene::new(size).divide([0, 0, width.next_power_of_two()], RECURSIONS, &mut |[x, y, side], discs| {
        let [red, green, blue] = [0, 1, 2].map(|bit| (0x30 + (discs >> bit & 1) * 0x90 + 0x80 / side) as u8);
        // The first row and column stay clear, to show the square's outline.
        for row in y + 1..height.min(y + side) {
            (x + 1..width.min(x + side))
                .for_each(|column| picture[(row * width + column) as usize] = [red, green, blue, 255]);
        }
    });
    picture
}
