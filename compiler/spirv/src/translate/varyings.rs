//! Breaks an `Input` or `Output` variable into cells, one for each scalar, as its decorations say.

use ochre_ir::{FragmentModes, Interpolation, Slot, Spot, Stage, StageOp, Varying};
use spirv::{BuiltIn, Decoration as Kind, StorageClass};

use super::Translator;
use super::builtins;
use super::interface::{Cell, Cells, Source};
use super::pointers::{Place, Pointer};
use super::variables::Declaration;
use crate::error::{Result, bail, ensure};
use crate::limits;
use crate::module::Decoration;
use crate::reader::enumerant;
use crate::types::{Kind as TypeKind, Layout, Scalar, TypeId};

/// Room for every location, and for the built-ins of every view.
const MOST_BYTES: u32 = 4096;

/// What a variable and the members on the way to a scalar are decorated with.
#[derive(Clone, Copy, Default)]
struct Qualifiers {
    is_output: bool,
    built_in: Option<BuiltIn>,
    component: u32,
    second_color: bool,
    flat: bool,
    linear: bool,
    spot: Option<Spot>,
    per_primitive: bool,
    /// The next array is by view.
    per_view: bool,
    /// It belongs to a view other than the one that is drawn.
    unseen: bool,
    /// The next array is by the primitive's vertex.
    per_vertex: bool,
    vertex: Option<u8>,
}

/// Where the next scalar goes.
#[derive(Default)]
struct Cursor {
    location: Option<u32>,
    /// Within a built-in.
    element: u32,
}

/// The slot that a built-in passes through from one stage to the next, and how many words it has.
fn built_in_slot(built_in: BuiltIn) -> Option<(Slot, u32)> {
    use BuiltIn::*;
    Some(match built_in {
        Position | PositionPerViewNV => (Slot::Position, 4),
        PointSize => (Slot::PointSize, 1),
        ClipDistance | ClipDistancePerViewNV => (Slot::ClipDistance, 8),
        CullDistance | CullDistancePerViewNV => (Slot::CullDistance, 8),
        PrimitiveId => (Slot::PrimitiveId, 1),
        Layer | LayerPerViewNV => (Slot::Layer, 1),
        ViewportIndex => (Slot::Viewport, 1),
        PrimitiveShadingRateKHR => (Slot::ShadingRate, 1),
        CullPrimitiveEXT => (Slot::CullPrimitive, 1),
        PrimitivePointIndicesEXT | PrimitiveLineIndicesEXT | PrimitiveTriangleIndicesEXT => (Slot::Indices, 3),
        PrimitiveIndicesNV => (Slot::FlatIndices, 1),
        PrimitiveCountNV | TaskCountNV => (Slot::Count, 1),
        PointCoord => (Slot::PointCoord, 2),
        FragDepth => (Slot::Depth, 1),
        FragStencilRefEXT => (Slot::Stencil, 1),
        SampleMask => (Slot::SampleMask, 1),
        _ => return None,
    })
}

fn has_slot(stage: Stage, is_output: bool, slot: Slot) -> bool {
    use Slot::*;
    match (stage, is_output) {
        (Stage::Vertex, true) => {
            matches!(slot, Position | PointSize | ClipDistance | CullDistance | Layer | Viewport | ShadingRate)
        }
        (Stage::Task, true) => slot == Count,
        (Stage::Mesh, true) => !matches!(slot, PointCoord | Depth | Stencil | SampleMask),
        (Stage::Fragment, true) => matches!(slot, Depth | Stencil | SampleMask),
        (Stage::Fragment, false) => {
            matches!(slot, ClipDistance | CullDistance | PrimitiveId | Layer | Viewport | PointCoord)
        }
        _ => false,
    }
}

impl Translator<'_> {
    pub(super) fn place_interface(&mut self, variable: &Declaration) -> Result<Pointer> {
        let (id, stage, is_output) = (variable.target.id, self.options.stage, variable.class == StorageClass::Output);
        let mut all =
            self.module.decorations(id).chain(self.module.decorations_with_members(self.types[variable.ty].id));
        if all.any(|decoration| decoration.kind == Kind::PerTaskNV) {
            let fits = self.b.info.mesh.is_nv && is_output == (stage == Stage::Task);
            ensure!(fits, "%{id} is PerTaskNV, but is no NV task shader's output or NV mesh shader's input");
            return self.place_payload(variable, Layout::Explicit);
        }

        let (mut qualifiers, mut cursor) = (Qualifiers { is_output, ..Qualifiers::default() }, Cursor::default());
        for decoration in self.module.decorations(id) {
            self.qualify(decoration, &mut qualifiers, &mut cursor)?;
        }
        qualifiers.per_vertex = self.is_per_vertex(variable)?;
        let (ty, arrayed) = match self.types[variable.ty].kind {
            _ if stage != Stage::Mesh || !is_output || qualifiers.built_in == Some(BuiltIn::PrimitiveCountNV) => {
                (variable.ty, false)
            }
            TypeKind::Array { element, .. } => (element, true),
            _ => bail!(Invalid, "the mesh output %{id} is not an array"),
        };
        if self.types[ty].size(Layout::Natural) > MOST_BYTES {
            bail!(TooLarge, "%{id} does not fit in {} locations", limits::LOCATIONS);
        }
        let first = self.interface.cells.len();
        self.add_cells(ty, 0, qualifiers, &mut cursor)?;
        let cells = Cells::new(first..self.interface.cells.len(), arrayed);
        Ok(Pointer::new(Place::Interface(cells), Layout::Natural, variable.ty, 1))
    }

    /// An array of blocks may have the decoration on its members.
    fn is_per_vertex(&self, variable: &Declaration) -> Result<bool> {
        let id = variable.target.id;
        let (is_array, decorated) = match self.types[variable.ty].kind {
            TypeKind::Array { element, .. } => (true, self.types[element].id),
            _ => (false, self.types[variable.ty].id),
        };
        let mut all = self.module.decorations(id).chain(self.module.decorations(decorated));
        let is_per_vertex = all.any(|decoration| decoration.kind == Kind::PerVertexKHR);
        let is_input = self.options.stage == Stage::Fragment && variable.class == StorageClass::Input;
        let fits = is_input && is_array && self.types.part_count(variable.ty) <= 3;
        ensure!(fits || !is_per_vertex, "%{id} is PerVertex, but is no fragment input with up to three elements");
        Ok(is_per_vertex)
    }

    fn qualify(&mut self, decoration: Decoration, qualifiers: &mut Qualifiers, cursor: &mut Cursor) -> Result<()> {
        let role = (self.options.stage, qualifiers.is_output);
        match decoration.kind {
            Kind::Location => cursor.location = Some(decoration.value),
            Kind::BuiltIn => (qualifiers.built_in, cursor.element) = (Some(enumerant!(BuiltIn, decoration.value)?), 0),
            Kind::Component => qualifiers.component = decoration.value % 4,
            Kind::Index => qualifiers.second_color = decoration.value == 1,
            Kind::Flat => qualifiers.flat = true,
            Kind::NoPerspective => qualifiers.linear = true,
            Kind::Centroid => qualifiers.spot = qualifiers.spot.or(Some(Spot::Centroid)),
            Kind::Sample => qualifiers.spot = Some(Spot::Sample),
            Kind::Invariant if qualifiers.is_output => self.float_defaults.forbid_fusing(),
            Kind::PerPrimitiveEXT => {
                let fits = matches!(role, (Stage::Mesh, true) | (Stage::Fragment, false));
                ensure!(fits, "only a mesh output or a fragment input can be PerPrimitive");
                qualifiers.per_primitive = true;
            }
            Kind::PerViewNV => {
                ensure!(
                    role == (Stage::Mesh, true) && self.b.info.mesh.is_nv,
                    "only an NV mesh shader's output can be PerViewNV"
                );
                qualifiers.per_view = true;
            }
            Kind::PerTaskNV => bail!(Invalid, "only a whole block can be PerTaskNV"),
            _ => {}
        }
        Ok(())
    }

    fn add_cells(&mut self, ty: TypeId, offset: u32, qualifiers: Qualifiers, cursor: &mut Cursor) -> Result<()> {
        self.budget.spend(1)?;
        let this = self.types[ty];
        match this.kind {
            TypeKind::Scalar { .. } => self.add_scalars(ty, 1, offset, qualifiers, cursor),
            TypeKind::Vector { component, shape } => {
                self.add_scalars(component, shape.count.into(), offset, qualifiers, cursor)
            }
            TypeKind::Matrix { column: element, .. } | TypeKind::Array { element, .. } => {
                let (stride, start) = (self.types[element].size(Layout::Natural), cursor.location);
                (0..self.types.part_count(ty)).try_for_each(|index| {
                    let unseen = qualifiers.unseen || (qualifiers.per_view && index > 0);
                    let vertex = if qualifiers.per_vertex { Some(index as u8) } else { qualifiers.vertex };
                    if qualifiers.per_view || qualifiers.per_vertex {
                        cursor.location = start;
                    }
                    self.add_cells(
                        element,
                        offset + index * stride,
                        Qualifiers { per_view: false, unseen, per_vertex: false, vertex, ..qualifiers },
                        cursor,
                    )
                })
            }
            TypeKind::Struct { count, .. } => (0..count).try_for_each(|index| {
                let (member, mut qualifiers) = (self.types.members(ty)[index as usize], qualifiers);
                for decoration in self.module.decorations_with_members(this.id) {
                    self.budget.spend(1)?;
                    if decoration.member == Some(index) {
                        self.qualify(decoration, &mut qualifiers, cursor)?;
                    }
                }
                self.add_cells(member.ty, offset + member.offsets[Layout::Natural as usize], qualifiers, cursor)
            }),
            _ => bail!(Invalid, "{} cannot be an input or output", self.types.describe(ty)),
        }
    }

    /// Adds a scalar or a vector, which starts a location.
    fn add_scalars(
        &mut self,
        ty: TypeId,
        count: u32,
        offset: u32,
        qualifiers: Qualifiers,
        cursor: &mut Cursor,
    ) -> Result<()> {
        let TypeKind::Scalar { scalar, signed } = self.types[ty].kind else { unreachable!("vectors hold scalars") };
        let words = u32::from(scalar.ir_type().words());
        for index in 0..count {
            let source = match (qualifiers.built_in, cursor.location) {
                _ if qualifiers.unseen => Source::Nothing,
                (Some(built_in), _) => self.built_in_source(built_in, cursor.element + index, scalar, qualifiers)?,
                (None, Some(location)) => {
                    let word = location.saturating_mul(4).saturating_add(qualifiers.component + index * words);
                    if word > 4 * limits::LOCATIONS - words {
                        bail!(TooLarge, "it uses location {}, and there are only {}", word / 4, limits::LOCATIONS);
                    }
                    self.located_source(word as u8, scalar, qualifiers)?
                }
                (None, None) => bail!(Invalid, "an input or output has no Location and is no built-in"),
            };
            let is_kept =
                matches!(source, Source::Output(_)) && matches!(self.options.stage, Stage::Vertex | Stage::Fragment);
            let variable = is_kept.then(|| self.b.declare(scalar.ir_type()));
            self.interface.cells.push(Cell {
                offset: offset + index * scalar.bytes(),
                scalar,
                signed,
                source,
                variable,
                written: false,
            });
        }
        cursor.element += count;
        cursor.location = cursor.location.map(|location| location.saturating_add((count * words).div_ceil(4)));

        let names_sample = matches!(qualifiers.built_in, Some(BuiltIn::SampleId | BuiltIn::SamplePosition));
        if self.options.stage == Stage::Fragment
            && !qualifiers.is_output
            && (names_sample || qualifiers.spot == Some(Spot::Sample))
        {
            self.b.info_mut().fragment |= FragmentModes::PER_SAMPLE;
        }
        Ok(())
    }

    fn located_source(&self, word: u8, scalar: Scalar, qualifiers: Qualifiers) -> Result<Source> {
        let slot = if qualifiers.per_primitive { Slot::PerPrimitive } else { Slot::Generic };
        Ok(match (self.options.stage, qualifiers.is_output) {
            (Stage::Vertex, false) => Source::Attribute(word),
            (Stage::Vertex | Stage::Mesh, true) => Source::Output(Varying::new(slot, word)),
            (Stage::Fragment, false) => fragment_input(Varying::new(slot, word), scalar, qualifiers),
            (Stage::Fragment, true) => Source::Output(Varying::new(
                if qualifiers.second_color { Slot::SecondColor } else { Slot::Color },
                word,
            )),
            (stage, _) => bail!(Invalid, "a {stage:?} shader cannot have this input or output, which is no built-in"),
        })
    }

    /// Blocks list built-ins that the shader never uses, so an unknown one is refused only where it is used.
    fn built_in_source(
        &self,
        built_in: BuiltIn,
        element: u32,
        scalar: Scalar,
        qualifiers: Qualifiers,
    ) -> Result<Source> {
        let stage = self.options.stage;
        let (source, size, fits) = match (built_in_slot(built_in), builtins::size(built_in, stage)) {
            _ if matches!(built_in, BuiltIn::BaryCoordKHR | BuiltIn::BaryCoordNoPerspKHR)
                && (stage, qualifiers.is_output) == (Stage::Fragment, false) =>
            {
                let qualifiers = Qualifiers { linear: built_in == BuiltIn::BaryCoordNoPerspKHR, ..qualifiers };
                (interpolated(StageOp::VertexWeight(element as u8), qualifiers), 3, scalar == Scalar::F32)
            }
            (Some((slot, size)), _) if has_slot(stage, qualifiers.is_output, slot) => {
                let varying = Varying::new(slot, element as u8);
                let source = if qualifiers.is_output {
                    Source::Output(varying)
                } else {
                    fragment_input(varying, scalar, qualifiers)
                };
                (source, size, scalar.bytes() == 4)
            }
            (_, Some((expected, size))) if !qualifiers.is_output => {
                (Source::BuiltIn(built_in, element as u8), size, scalar == expected)
            }
            _ => return Ok(Source::Unsupported(built_in)),
        };
        ensure!(fits && element < size, "the {built_in:?} built-in has the wrong type");
        Ok(source)
    }
}

fn fragment_input(varying: Varying, scalar: Scalar, qualifiers: Qualifiers) -> Source {
    let is_flat = qualifiers.flat || qualifiers.per_primitive || !matches!(scalar, Scalar::F16 | Scalar::F32);
    match qualifiers.vertex {
        Some(vertex) => Source::PerVertex(varying, vertex),
        None if is_flat => Source::Flat(varying),
        None => interpolated(StageOp::Interpolate(varying), qualifiers),
    }
}

fn interpolated(op: StageOp, qualifiers: Qualifiers) -> Source {
    let interpolation = if qualifiers.linear { Interpolation::Linear } else { Interpolation::Perspective };
    Source::Interpolated(op, interpolation, qualifiers.spot.unwrap_or(Spot::Center))
}
