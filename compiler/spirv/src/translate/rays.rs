//! The ray-tracing stages: their storage classes, built-ins and calls.
//!
//! An outgoing payload is an ordinary variable, which a call copies to the stack and back. An incoming one is that
//! copy. Hit attributes are an ordinary variable too, filled from the arguments or read when a hit is reported.

use ochre_ir::{AccessFlags, RayOp, Space, Stage, Value};
use ochre_kernel::{Data, Exit, Long, Real, Word, extend};
use ochre_rays::format::{InstanceNode, Leaf};
use ochre_rays::function::{self, ATTRIBUTE_WORDS, Arguments, Context, Function};
use ochre_rays::query::Queries;
use ochre_rays::walk::Ray;
use ochre_rays::{Matrix, Vector};
use spirv::BuiltIn::{self, *};
use spirv::{Op, StorageClass};

use super::Translator;
use super::control::Next;
use super::pointers::{BEST_ALIGN, BUFFER_ALIGN, Place, Pointer};
use super::values::Operand;
use super::variables::Declaration;
use crate::error::{Result, bail, ensure, error};
use crate::few::Few;
use crate::limits;
use crate::reader::{Id, Inst};
use crate::types::{Kind, Layout, Scalar, Shape, TypeId};

#[derive(Default)]
pub struct Rays {
    function: Option<Function>,
    attributes: Option<Pointer>,
    /// The start and the size of the frame's room for outgoing payloads.
    outgoing: (u32, u32),
    pub declares_queries: bool,
    pub queries: Option<Queries>,
    /// Where the queries' stack ends, if it is in shared memory.
    pub stack_end: u32,
    pub uses_queries: bool,
}

/// The type and the number of a built-in's elements, if the stage has it.
pub fn built_in_size(built_in: BuiltIn, stage: Stage) -> Option<(Scalar, u32)> {
    let has_primitive = matches!(stage, Stage::Intersection | Stage::AnyHit | Stage::ClosestHit);
    let (has_ray, has_hit) = (has_primitive || stage == Stage::Miss, has_primitive && stage != Stage::Intersection);
    let (scalar, count, is_available) = match built_in {
        LaunchIdKHR | LaunchSizeKHR => (Scalar::WORD, 3, stage.is_function()),
        WorldRayOriginKHR | WorldRayDirectionKHR => (Scalar::F32, 3, has_ray),
        RayTminKHR | RayTmaxKHR => (Scalar::F32, 1, has_ray),
        IncomingRayFlagsKHR | CullMaskKHR => (Scalar::WORD, 1, has_ray),
        ObjectRayOriginKHR | ObjectRayDirectionKHR => (Scalar::F32, 3, has_primitive),
        ObjectToWorldKHR | WorldToObjectKHR => (Scalar::F32, 12, has_primitive),
        InstanceId | InstanceCustomIndexKHR | PrimitiveId | RayGeometryIndexKHR => (Scalar::WORD, 1, has_primitive),
        HitKindKHR => (Scalar::WORD, 1, has_hit),
        HitTriangleVertexPositionsKHR => (Scalar::F32, 9, has_hit),
        _ => return None,
    };
    is_available.then_some((scalar, count))
}

/// SPIR-V's order for a transform's elements.
pub fn by_columns(matrix: Matrix) -> Vec<Word> {
    [0, 1, 2, 3].map(|column| matrix.map(|row| row[column])).to_words()
}

impl Translator<'_> {
    /// Comes before any variable is placed.
    pub(super) fn begin_rays(&mut self) {
        let stage = self.options.stage;
        self.rays.function = stage.is_function().then(|| extend(&mut self.b, || Function::begin(stage)));
        self.begin_queries();
    }

    pub(super) fn end_rays(&mut self) {
        if self.rays.uses_queries {
            self.b.info_mut().shared_bytes = self.b.info.shared_bytes.max(self.rays.stack_end);
        }
        if let Some(function) = self.rays.function {
            extend(&mut self.b, || function.end());
        }
    }

    fn function_in(&self, stages: &[Stage]) -> Result<Function> {
        let stage = self.options.stage;
        let function = self.rays.function.filter(|_| stages.contains(&stage));
        function.ok_or_else(|| error!(Invalid, "only {stages:?} shaders can do this, not a {stage:?} shader"))
    }

    /// One element of a built-in that has a [`built_in_size`].
    pub(super) fn ray_built_in(&mut self, built_in: BuiltIn, element: u8) -> Option<Value> {
        let function = self.rays.function.filter(|_| built_in_size(built_in, self.options.stage).is_some())?;
        let words = extend(&mut self.b, || {
            let arguments = Arguments::incoming();
            let (ray, primitive) = (arguments.ray, arguments.primitive());
            match built_in {
                LaunchIdKHR => arguments.launch_id.to_words(),
                LaunchSizeKHR => Context::incoming().launch_size().to_words(),
                WorldRayOriginKHR => ray.origin.to_words(),
                WorldRayDirectionKHR => ray.direction.to_words(),
                RayTminKHR => ray.t_min.to_words(),
                RayTmaxKHR => function.t_max().to_words(),
                IncomingRayFlagsKHR => ray.flags().to_words(),
                CullMaskKHR => ray.mask().to_words(),
                ObjectRayOriginKHR => ray.inside(primitive.instance).origin.to_words(),
                ObjectRayDirectionKHR => ray.inside(primitive.instance).direction.to_words(),
                ObjectToWorldKHR => by_columns(primitive.instance.get(InstanceNode::object_to_world)),
                WorldToObjectKHR => by_columns(primitive.instance.get(InstanceNode::world_to_object)),
                InstanceId => primitive.instance.get(InstanceNode::index).to_words(),
                InstanceCustomIndexKHR => primitive.custom_index().to_words(),
                PrimitiveId => primitive.leaf.get(Leaf::primitive).to_words(),
                RayGeometryIndexKHR => primitive.geometry_index().to_words(),
                HitKindKHR => arguments.detail.to_words(),
                _ => primitive.leaf.get(Leaf::vertices).to_words(),
            }
        });
        Some(words[usize::from(element)].0)
    }

    /// Must come at the start of the shader.
    pub(super) fn place_ray_storage(&mut self, variable: &Declaration) -> Result<Pointer> {
        let bytes = self.types[variable.ty].size(Layout::Words);
        if bytes > limits::VARIABLE_BYTES && variable.class != StorageClass::ShaderRecordBufferKHR {
            bail!(TooLarge, "the variable %{} takes more than {} bytes", variable.target.id, limits::VARIABLE_BYTES);
        }
        match variable.class {
            StorageClass::IncomingRayPayloadKHR | StorageClass::IncomingCallableDataKHR => {
                let address = extend(&mut self.b, Context::incoming).payload.0;
                Ok(Pointer::new(Place::Memory(Space::Scratch, address), Layout::Words, variable.ty, BUFFER_ALIGN))
            }
            StorageClass::ShaderRecordBufferKHR => {
                let address = extend(&mut self.b, || Arguments::incoming().shader_record()).0;
                let place = Place::Memory(Space::Global, address);
                let mut pointer = Pointer::new(place, Layout::Explicit, variable.ty, BEST_ALIGN);
                pointer.flags = AccessFlags::READ_ONLY;
                Ok(pointer)
            }
            StorageClass::HitAttributeKHR => {
                if bytes as usize > 4 * ATTRIBUTE_WORDS {
                    bail!(TooLarge, "the hit attributes take {bytes} bytes, and the limit is {}", 4 * ATTRIBUTE_WORDS);
                }
                let pointer = self.place_private(variable)?;
                if self.options.stage != Stage::Intersection {
                    let words = extend(&mut self.b, Arguments::incoming).attributes;
                    let value = self.value_from_words(variable.ty, &words)?;
                    self.store(pointer, value)?;
                }
                Ok(*self.rays.attributes.insert(pointer))
            }
            _ => self.place_private(variable),
        }
    }

    pub(super) fn value_from_words(&mut self, ty: TypeId, mut words: &[Word]) -> Result<Operand> {
        let (types, value) = (self.slot_types(ty)?, self.begin_value(ty)?);
        for slot_type in types {
            let own = words.split_off(..slot_type.words().into()).filter(|own| own.len() <= 2);
            let own = own.ok_or_else(|| error!(Invalid, "{} is the wrong type", self.types.describe(ty)))?;
            let slot = self.slot_from_words(Few::from_fn(own.len(), |i| own[i].0), slot_type);
            self.slots.push(slot);
        }
        Ok(value)
    }

    pub(super) fn words_of(&mut self, value: Operand) -> Vec<Word> {
        self.range(value).flat_map(|slot| self.slot_words(self.slots[slot]).to_vec()).map(Word).collect()
    }

    pub(super) fn real(&mut self, id: Id) -> Result<Real> {
        Ok(Real(self.slots_of(id, Scalar::F32.times(1))?[0]))
    }

    fn point(&mut self, id: Id) -> Result<Vector> {
        let components = self.slots_of(id, Scalar::F32.times(3))?;
        Ok([0, 1, 2].map(|axis| Real(components[axis])))
    }

    /// The operands that tracing and starting a query share: a structure, a ray and its extent.
    pub(super) fn ray(&mut self, [structure, flags, mask]: [Id; 3], path: [Id; 4]) -> Result<(Long, Ray, Real)> {
        let structure = self.operand(structure)?;
        let is_structure = self.types[structure.ty].kind == Kind::AccelerationStructure;
        ensure!(is_structure, "{} is not an acceleration structure", self.types.describe(structure.ty));
        let (flags, mask) = (Word(self.word(flags, false)?), Word(self.word(mask, false)?));
        let (origin, t_min, direction) = (self.point(path[0])?, self.real(path[1])?, self.point(path[2])?);
        let ray = extend(&mut self.b, || Ray::new(origin, direction, t_min, flags, mask));
        Ok((Long(self.slots[structure.start as usize]), ray, self.real(path[3])?))
    }

    pub(super) fn ray_instruction(&mut self, inst: Inst) -> Result<()> {
        use Stage::*;
        match inst.op {
            Op::TraceRayKHR => {
                self.function_in(&[RayGeneration, ClosestHit, Miss])?;
                let [structure, flags, mask, offset, stride, miss, origin, t_min, direction, t_max, payload] =
                    inst.first()?;
                let (structure, ray, t_max) = self.ray([structure, flags, mask], [origin, t_min, direction, t_max])?;
                let table = [self.word(offset, false)?, self.word(stride, false)?, self.word(miss, false)?].map(Word);
                self.call_with(payload, |context| context.trace(structure, ray, t_max, table))
            }
            Op::ExecuteCallableKHR => {
                self.function_in(&[RayGeneration, ClosestHit, Miss, Callable])?;
                let [index, data] = inst.first()?;
                let index = Word(self.word(index, false)?);
                self.call_with(data, |context| context.execute(index))
            }
            Op::ReportIntersectionKHR => self.report_intersection(inst),
            _ => {
                let (target, operands) = self.target(inst)?;
                let (address, shape) = self.any_slots(operands.first::<1>()?[0])?;
                let is_address = shape == Shape::LONG || shape == Scalar::WORD.times(2);
                ensure!(is_address, "an address cannot be {shape}");
                ensure!(
                    self.types[target.ty].kind == Kind::AccelerationStructure,
                    "the result is no acceleration structure"
                );
                let address = self.b.tuple(&address);
                self.define_slots(target, &[address])
            }
        }
    }

    fn call_with(&mut self, payload: Id, call: impl FnOnce(Context)) -> Result<()> {
        let variable = self.pointer(payload)?;
        let (address, copy) = match variable.place {
            Place::Memory(Space::Scratch, incoming) => (incoming, None),
            _ => {
                let (value, start) = (self.load(variable)?, self.room_for_payload(variable.pointee)?);
                let place = Place::Memory(Space::Scratch, self.b.word(0));
                let copy = Pointer::new(place, Layout::Words, variable.pointee, BUFFER_ALIGN).advanced(start);
                self.store(copy, value)?;
                let frame = self.b.ray(RayOp::Frame, &[]);
                (self.b.add(frame, start), Some(copy))
            }
        };
        let queries = self.rays.queries;
        extend(&mut self.b, || {
            call(Context { payload: Word(address), ..Context::incoming() });
            queries.inspect(|queries| queries.lose_stack());
        });
        let Some(copy) = copy else { return Ok(()) };
        let value = self.load(copy)?;
        self.store(variable, value)
    }

    fn room_for_payload(&mut self, ty: TypeId) -> Result<u32> {
        let bytes = self.types[ty].size(Layout::Words);
        ensure!(bytes <= limits::VARIABLE_BYTES, "{} cannot be a payload", self.types.describe(ty));
        if bytes > self.rays.outgoing.1 {
            let start = self.b.info.scratch_bytes;
            self.rays.outgoing = (start, bytes.next_multiple_of(BEST_ALIGN));
            self.b.info_mut().scratch_bytes = start.saturating_add(self.rays.outgoing.1);
        }
        Ok(self.rays.outgoing.0)
    }

    fn report_intersection(&mut self, inst: Inst) -> Result<()> {
        let (function, (target, operands)) = (self.function_in(&[Stage::Intersection])?, self.target(inst)?);
        let [t, kind] = operands.first()?;
        let (t, kind) = (self.real(t)?, Word(self.word(kind, false)?));
        let attributes = self.rays.attributes.map(|pointer| self.load(pointer)).transpose()?;
        let words = attributes.map_or(Vec::new(), |value| self.words_of(value));
        let (end, queries) = (Exit(self.shader_exit()), self.rays.queries);
        let is_accepted = extend(&mut self.b, || {
            queries.inspect(|queries| queries.lose_stack());
            function.report(t, kind, Data::from_words(words), end)
        });
        self.define_components(target, Few::one(is_accepted.0), Scalar::Bool.times(1))
    }

    /// `OpIgnoreIntersectionKHR` and `OpTerminateRayKHR`.
    pub(super) fn decide_hit(&mut self, inst: Inst, next: Next) -> Result<()> {
        let function = self.function_in(&[Stage::AnyHit])?;
        let verdict = if inst.op == Op::TerminateRayKHR { function::TERMINATED } else { function::IGNORED };
        extend(&mut self.b, || function.decide(verdict));
        self.leave_shader(next);
        Ok(())
    }
}
