//! Invents a pipeline's inputs from the types that its shaders declare.
//!
//! Every buffer and image lies in one array of bytes, whose layout depends only on the shaders. The values are chosen
//! so that most shaders do some work and stay within their arrays: integers are small, floats are near one, and
//! matrices are near the identity. Positions and matrices have few bits, so that vertices land in the same place
//! however a compiler orders their sums.

use std::ops::Range;

use anyhow::{Result, ensure};
use ash::vk::{self, DescriptorType as Type, Format, ImageUsageFlags, ImageViewType as ViewType};
use half::f16;
use spirv::{Dim, ImageFormat};

use crate::device::Missing;
use crate::objects::Shape;
use crate::pipeline::{DEPTH_FORMAT, Pipeline};
use crate::reflect::{Contents, Data, Field, ImageType, Number, Scalar, Shader};

pub const TARGET_SIDE: u32 = 32;
const VERTICES: u16 = 48;
/// Of a block whose last array has no length.
const LARGEST_BLOCK: u32 = 1 << 16;
/// An array of descriptors cycles through this many resources.
const DISTINCT: u32 = 4;
const ALIGNMENT: usize = 256;

/// With the format that a storage image declares, and the components of a texel.
#[rustfmt::skip]
const FORMATS: [(Format, ImageFormat, Number, u32); 14] = [
    (Format::R32G32B32A32_SFLOAT, ImageFormat::Rgba32f, Number::Float, 4),
    (Format::R32G32_SFLOAT, ImageFormat::Rg32f, Number::Float, 2),
    (Format::R32_SFLOAT, ImageFormat::R32f, Number::Float, 1),
    (Format::R16G16B16A16_SFLOAT, ImageFormat::Rgba16f, Number::Half, 4),
    (Format::R16G16_SFLOAT, ImageFormat::Rg16f, Number::Half, 2),
    (Format::R16_SFLOAT, ImageFormat::R16f, Number::Half, 1),
    (Format::R8G8B8A8_UNORM, ImageFormat::Rgba8, Number::Unorm, 4),
    (Format::R8_UNORM, ImageFormat::R8, Number::Unorm, 1),
    (Format::R32G32B32A32_UINT, ImageFormat::Rgba32ui, Number::Integer(4), 4),
    (Format::R32G32B32A32_SINT, ImageFormat::Rgba32i, Number::Integer(4), 4),
    (Format::R8G8B8A8_UINT, ImageFormat::Rgba8ui, Number::Integer(1), 4),
    (Format::R32_UINT, ImageFormat::R32ui, Number::Integer(4), 1),
    (Format::R32_SINT, ImageFormat::R32i, Number::Integer(4), 1),
    (DEPTH_FORMAT, ImageFormat::Unknown, Number::Float, 1),
];

/// What the integers of uniform blocks and push constants are.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Trial {
    /// From 0 to 3, which suits switches and indices.
    Small,
    /// All 32, which suits sizes and strides.
    Sized,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Uniform,
    Storage,
    Texel,
    Vertex,
    Position,
}

pub struct Image {
    pub shape: Shape,
    /// Where each level starts.
    pub offsets: Vec<u64>,
}

pub enum Resource {
    Buffer(Range<u64>),
    Image(Image),
    /// A sampler, or an acceleration structure.
    Other,
}

/// The numbers of one buffer or image that the pipeline may write.
pub struct Output {
    pub fields: Vec<Field>,
    /// A depth target, which shows where the triangles are but not what the fragment shader did.
    pub is_depth: bool,
}

pub struct Inputs {
    pub bytes: Vec<u8>,
    /// In the order of the layout's bindings.
    pub resources: Vec<Vec<Resource>>,
    pub targets: Vec<Image>,
    pub push_constants: [u8; 256],
    pub vertices: u64,
    pub indices: Vec<u16>,
    /// The corners of triangles in front of the origin, for rays to hit.
    pub scene: Vec<[f32; 3]>,
    pub outputs: Vec<Output>,
    /// Components of targets that the fragment shader has no output for.
    pub undefined: Vec<Field>,
    trial: Trial,
    random: fastrand::Rng,
}

impl Inputs {
    pub fn new(pipeline: &Pipeline, shaders: &[Shader], trial: Trial, seed: u64) -> Result<Self> {
        ensure!(shaders.iter().all(|shader| !shader.has_pointers), Missing("inputs for buffer addresses".into()));
        let (bytes, resources, targets, vertices, indices, scene, outputs, undefined) = Default::default();
        let (push_constants, random) = ([0; _], fastrand::Rng::with_seed(seed));
        let mut inputs = Self {
            bytes,
            resources,
            targets,
            push_constants,
            vertices,
            indices,
            scene,
            outputs,
            undefined,
            trial,
            random,
        };

        let pushed = Vec::from_iter(shaders.iter().filter_map(|shader| shader.push_data.as_ref()));
        inputs.block(&pushed, Role::Uniform);
        inputs.push_constants.copy_from_slice(&inputs.bytes[..256]);
        for (&at, &(kind, count)) in &pipeline.layout.bindings {
            let views = shaders.iter().flat_map(|shader| &shader.contents).filter(|view| view.0 == at);
            let views = Vec::from_iter(views.map(|view| &view.1));
            let resources = (0..count.min(DISTINCT)).map(|_| inputs.resource(kind, &views)).collect::<Result<_>>()?;
            inputs.resources.push(resources);
        }
        inputs.add_geometry(shaders.iter().find(|shader| shader.stage == vk::ShaderStageFlags::VERTEX));
        let fragment = shaders.iter().find(|shader| shader.stage == vk::ShaderStageFlags::FRAGMENT);
        for (location, format) in (0..).zip(pipeline.target_formats()) {
            let slot = fragment.and_then(|fragment| fragment.outputs.get(&location));
            inputs.add_target(format, slot.map_or(0, |slot| slot.components));
        }
        Ok(inputs)
    }

    fn resource(&mut self, kind: Type, views: &[&Contents]) -> Result<Resource> {
        let blocks = Vec::from_iter(views.iter().filter_map(|view| view.block()));
        Ok(match (kind, views.first()) {
            (Type::SAMPLER | Type::ACCELERATION_STRUCTURE_KHR, _) => Resource::Other,
            (Type::UNIFORM_BUFFER, Some(_)) => Resource::Buffer(self.block(&blocks, Role::Uniform)),
            (Type::STORAGE_BUFFER, Some(_)) => Resource::Buffer(self.block(&blocks, Role::Storage)),
            (_, Some(Contents::Image(image))) => {
                let (image, fields) = self.image(shape_of(image, kind == Type::STORAGE_IMAGE)?);
                self.fill(&fields, Role::Texel);
                self.outputs.extend((kind == Type::STORAGE_IMAGE).then_some(Output { fields, is_depth: false }));
                Resource::Image(image)
            }
            _ => return Err(Missing(format!("inputs for this {kind:?}")).into()),
        })
    }

    /// Where views overlap, the first gives the type.
    fn block(&mut self, views: &[&Data], role: Role) -> Range<u64> {
        let (start, mut fields) = (self.bytes.len() as u32, Vec::<Field>::new());
        let mut end = start;
        for view in views {
            let mut own = Vec::new();
            view.list_fields(start, start + LARGEST_BLOCK, &mut own);
            fields.extend(own.iter().filter(|field| field.offset >= end));
            end = own.iter().map(|field| field.offset + field.number.bytes()).fold(end, u32::max);
        }
        self.bytes.resize((end as usize + 1).next_multiple_of(ALIGNMENT).min((start + LARGEST_BLOCK) as usize), 0);
        self.fill(&fields, role);
        self.outputs.extend((role == Role::Storage).then_some(Output { fields, is_depth: false }));
        start.into()..self.bytes.len() as u64
    }

    /// Makes room for an image of zeros.
    fn image(&mut self, shape: Shape) -> (Image, Vec<Field>) {
        let &(_, _, number, components) = FORMATS.iter().find(|it| it.0 == shape.format).expect("formats are listed");
        let (mut offsets, mut fields) = (Vec::new(), Vec::new());
        for vk::Extent3D { width, height, depth } in (0..shape.levels).map(|level| shape.extent(level)) {
            let (start, count) = (self.bytes.len() as u32, width * height * depth * shape.layers * components);
            fields.extend((0..count).map(|it| Field {
                offset: start + it * number.bytes(),
                number,
                is_diagonal: None,
            }));
            self.bytes.resize(((start + count * number.bytes()) as usize).next_multiple_of(ALIGNMENT), 0);
            offsets.push(start.into());
        }
        (Image { shape, offsets }, fields)
    }

    fn add_target(&mut self, format: Format, components: u32) {
        let ((image, mut fields), is_depth) = (self.image(Shape::target(format, TARGET_SIDE)), format == DEPTH_FORMAT);
        if is_depth {
            fields.iter().for_each(|field| self.set(field, 1.0));
        } else {
            let component = |field: &Field| field.offset / field.number.bytes() % 4;
            self.undefined.extend(fields.extract_if(.., |field| component(field) >= components));
        }
        self.outputs.push(Output { fields, is_depth });
        self.targets.push(image);
    }

    fn add_geometry(&mut self, vertex: Option<&Shader>) {
        let slots = vertex.into_iter().flat_map(|vertex| vertex.inputs.values());
        let numbers = Vec::from_iter(slots.flat_map(|slot| {
            let number = if slot.scalar == Scalar::Float { Number::Float } else { Number::Integer(4) };
            std::iter::repeat_n(number, slot.components as usize)
        }));
        let offsets = (self.bytes.len() as u32..).step_by(4).take(numbers.len() * usize::from(VERTICES));
        let field = |(offset, &number)| Field { offset, number, is_diagonal: None };
        let fields = Vec::from_iter(offsets.zip(numbers.iter().cycle()).map(field));
        self.vertices = self.bytes.len() as u64;
        self.bytes.resize((self.bytes.len() + 4 * fields.len() + 1).next_multiple_of(ALIGNMENT), 0);
        self.fill(&fields, Role::Vertex);
        // The first attribute is usually the position, which should reach the whole target.
        let across = fields.chunks(numbers.len().max(1)).flat_map(|vertex| vertex.iter().take(2));
        self.fill(&Vec::from_iter(across.copied()), Role::Position);
        // A shader without attributes makes one triangle from the indices, which may face either way.
        self.indices = if numbers.is_empty() { vec![0, 1, 2, 0, 2, 1] } else { Vec::from_iter(0..VERTICES) };
        let mut corner = |_| [-3.0, -3.0, 1.0].map(|least| least + 6.0 * self.random.f32());
        self.scene = Vec::from_iter((0..VERTICES).map(&mut corner));
    }

    fn fill(&mut self, fields: &[Field], role: Role) {
        for field in fields {
            let (random, is_sized) = (&mut self.random, self.trial == Trial::Sized);
            let value = match (field.number, field.is_diagonal, role) {
                (Number::Integer(1), ..) => random.u8(..).into(),
                (Number::Integer(_), _, Role::Uniform) if is_sized => 32.0,
                (Number::Integer(_), ..) => random.u8(..if is_sized { 32 } else { 4 }).into(),
                (_, Some(is_diagonal), _) => f32::from(is_diagonal) + f32::from(random.i8(-1..=1)) / 16.0,
                (_, _, Role::Vertex) => f32::from(random.u8(1..64)) / 64.0,
                (_, _, Role::Position) => f32::from(random.i8(-64..64)) / 64.0,
                (_, _, Role::Texel) => 0.25 + random.f32() / 2.0,
                (_, _, Role::Storage) if is_sized => 2.0 * random.f32() - 1.0,
                _ => 0.25 + 0.75 * random.f32(),
            };
            self.set(field, value);
        }
    }

    fn set(&mut self, field: &Field, value: f32) {
        let bits = match field.number {
            Number::Half => f16::from_f32(value).to_bits().into(),
            Number::Float => value.to_bits().into(),
            Number::Unorm => (255.0 * value) as u64,
            Number::Integer(_) => value as u64,
        };
        let place = field.place();
        self.bytes[place.clone()].copy_from_slice(&bits.to_le_bytes()[..place.len()]);
    }
}

fn shape_of(image: &ImageType, is_storage: bool) -> Result<Shape> {
    const SIDE: u32 = 16;
    let (view, size) = match (image.dim, image.is_arrayed) {
        (Dim::Dim1D, false) => (ViewType::TYPE_1D, [SIDE, 1, 1]),
        (Dim::Dim1D, true) => (ViewType::TYPE_1D_ARRAY, [SIDE, 1, 1]),
        (Dim::Dim2D, false) => (ViewType::TYPE_2D, [SIDE, SIDE, 1]),
        (Dim::Dim2D, true) => (ViewType::TYPE_2D_ARRAY, [SIDE, SIDE, 1]),
        (Dim::Dim3D, _) => (ViewType::TYPE_3D, [SIDE, SIDE, 4]),
        (Dim::DimCube, false) => (ViewType::CUBE, [SIDE, SIDE, 1]),
        (Dim::DimCube, true) => (ViewType::CUBE_ARRAY, [SIDE, SIDE, 1]),
        (other, _) => return Err(Missing(format!("inputs for images of {other:?}")).into()),
    };
    let format = match (image.format, image.scalar) {
        _ if image.is_depth && !is_storage => DEPTH_FORMAT,
        (ImageFormat::Unknown, Scalar::Float) => Format::R32G32B32A32_SFLOAT,
        (ImageFormat::Unknown, Scalar::Signed) => Format::R32G32B32A32_SINT,
        (ImageFormat::Unknown, Scalar::Unsigned) => Format::R32G32B32A32_UINT,
        (declared, _) => {
            FORMATS.iter().find(|it| it.1 == declared).ok_or(Missing(format!("inputs in {declared:?}")))?.0
        }
    };
    let layers = if image.is_arrayed || image.dim == Dim::DimCube { 6 } else { 1 };
    let (levels, usage) = if is_storage { (1, ImageUsageFlags::STORAGE) } else { (3, ImageUsageFlags::SAMPLED) };
    Ok(Shape { view, format, size, layers, levels, usage })
}
