//! `SPV_AMDX_shader_enqueue`, revision 2: a node's modes, and its arrays of payloads.
//!
//! As a value, a payload array is a handle: where it starts, and its length. So a variable that an allocation is
//! stored to, as DXC does, names the same payloads. An index is clamped to the declared length.

use std::sync::Arc;

use ochre_ir::node::{self, GridField, Launch, NodeInfo, NodeOp, Output, Payload};
use ochre_ir::{Scope, Space, Value};
use spirv::{Decoration, ExecutionMode, Op, StorageClass};

use super::Translator;
use super::pointers::{Place, Pointer};
use super::values::{Operand, Target};
use crate::error::{Result, bail, ensure, error};
use crate::few::Few;
use crate::module::{Entry, Module, Role};
use crate::reader::{Id, Inst};
use crate::types::{Kind, Layout, Scalar, Shape, TypeId};

/// Revision 1's storage class for outgoing payloads.
const OLD_OUTPUT_STORAGE: u32 = 5076;

#[derive(Default)]
pub struct Nodes {
    pub info: NodeInfo,
    /// The array type of each of the outputs.
    output_types: Vec<TypeId>,
    /// As the modes give it, without what the input's type adds.
    launch: Option<Launch>,
    is_entry: Option<bool>,
}

pub fn is_mode(mode: ExecutionMode) -> bool {
    (ExecutionMode::CoalescingAMDX as u32..=ExecutionMode::MaxNumWorkgroupsAMDX as u32).contains(&(mode as u32))
        || mode == ExecutionMode::SharesInputWithAMDX
}

pub fn is_instruction(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        AllocateNodePayloadsAMDX
            | EnqueueNodePayloadsAMDX
            | NodePayloadArrayLengthAMDX
            | IsNodePayloadValidAMDX
            | FinishWritingNodePayloadAMDX
    )
}

/// Revision 1 has the same name and numbers, with other meanings, and no payload array type.
pub fn refuse_revision_1(module: &Module) -> Result<()> {
    let declares = |op, operand: usize, value| {
        module.declarations.iter().any(|inst| inst.op == op && inst.operands.get(operand) == Some(&value))
    };
    let has_arrays = module.declarations.iter().any(|inst| inst.op == Op::TypeNodePayloadArrayAMDX);
    if declares(Op::TypePointer, 1, OLD_OUTPUT_STORAGE)
        || !has_arrays && declares(Op::Variable, 2, StorageClass::NodePayloadAMDX as u32)
    {
        bail!(Unsupported, "revision 1 of SPV_AMDX_shader_enqueue; only revision 2 is supported");
    }
    Ok(())
}

impl Translator<'_> {
    fn require_node(&self) -> Result<()> {
        self.options.node.map(drop).ok_or_else(|| error!(Mismatch, "it is a node, and runs only in an execution graph"))
    }

    fn string(&self, id: Id) -> Result<String> {
        let Role::String(position) = self.module.role(id) else { bail!(Invalid, "%{id} is not a string constant") };
        Ok(self.module.reader.at(position).inst()?.skip(1).string()?.0)
    }

    pub(super) fn apply_node_mode(&mut self, mode: ExecutionMode, operands: Inst) -> Result<()> {
        use ExecutionMode::*;
        self.require_node()?;
        let launch = match mode {
            CoalescingAMDX => Launch::Coalescing(1),
            MaxNumWorkgroupsAMDX => {
                Launch::Dynamic(self.extent(operands)?.map(|side| side.min(node::MAX_GRID_SIDE)), GridField::default())
            }
            StaticNumWorkgroupsAMDX => {
                let grid @ [x, y, z] = self.extent(operands)?;
                let groups = x.saturating_mul(y).saturating_mul(z);
                if x.max(y).max(z) > node::MAX_GRID_SIDE || groups > node::MAX_GRID {
                    bail!(TooLarge, "a grid of {x}x{y}x{z} workgroups passes the limits");
                }
                Launch::Static(grid)
            }
            _ => {
                let [id] = operands.first()?;
                match mode {
                    ShaderIndexAMDX => self.nodes.info.index = self.literal(id)?,
                    MaxNodeRecursionAMDX => self.nodes.info.recursions = self.literal(id)?,
                    IsApiEntryAMDX => {
                        let truth = self.slots_of(id, Shape::BOOL)?[0];
                        self.nodes.is_entry = Some(self.b.constant(truth) == Some(1));
                    }
                    _ => self.nodes.info.shares = Some((self.string(id)?, self.literal(operands.first::<2>()?[1])?)),
                }
                return Ok(());
            }
        };
        ensure!(self.nodes.launch.replace(launch).is_none(), "the node has two launch modes");
        Ok(())
    }

    /// Completes what the modes say with the input's type, and with the caller's index.
    pub(super) fn settle_node(&mut self, entry: &Entry) -> Result<()> {
        let Some(request) = self.options.node else { return Ok(()) };
        // DXC leaves an input out of the interface if only its grid is used.
        let is_only_entry = self.module.entries.len() == 1;
        let is_input = |inst: &&Inst| match (inst.op, inst.operands) {
            (Op::Variable, [_, id, class, ..]) => {
                *class == StorageClass::NodePayloadAMDX as u32 && (is_only_entry || entry.interface.contains(id))
            }
            _ => false,
        };
        let mut inputs = self.module.declarations.iter().filter(is_input);
        let array = inputs.next().map(|inst| self.pointer_type(self.ty(inst.operands[0])?)).transpose()?.map(|it| it.1);
        ensure!(inputs.next().is_none(), "the node has two input payloads");
        let input = array.map_or(Ok(Payload::default()), |array| self.payload(array))?;
        let launch = match (self.nodes.launch, array) {
            (None, _) => {
                bail!(Invalid, "a node needs CoalescingAMDX, StaticNumWorkgroupsAMDX or MaxNumWorkgroupsAMDX")
            }
            (Some(Launch::Coalescing(_)), Some(array)) => Launch::Coalescing(self.most_payloads(array)?.max(1)),
            (Some(Launch::Dynamic(max, _)), _) => {
                let field = array.map_or(Ok(None), |array| self.grid_field(self.payload_type(array)?))?;
                let missing = || error!(Invalid, "the input payload has no PayloadDispatchIndirectAMDX member");
                Launch::Dynamic(max, field.ok_or_else(missing)?)
            }
            (Some(launch), _) => launch,
        };
        let info = &mut self.nodes.info;
        // DXC leaves out the mode by which a sharer must say that it is no entry.
        info.is_entry = info.shares.is_none() && self.nodes.is_entry.unwrap_or(true);
        (info.index, info.launch, info.input) = (request.index.unwrap_or(info.index), launch, input);
        Ok(())
    }

    pub(super) fn finish_node(&mut self) {
        self.b.info_mut().node = self.options.node.map(|_| Arc::new(std::mem::take(&mut self.nodes.info)));
    }

    fn payload_type(&self, array: TypeId) -> Result<TypeId> {
        let Kind::Payloads { element } = self.types[array].kind else {
            bail!(Invalid, "{} is not a payload array", self.types.describe(array));
        };
        Ok(element)
    }

    fn payload(&self, array: TypeId) -> Result<Payload> {
        let ty = &self.types[self.payload_type(array)?];
        let bytes = ty.size(Layout::Explicit);
        if bytes > node::MAX_PAYLOAD_BYTES {
            bail!(TooLarge, "a payload has {bytes} bytes, and the limit is {}", node::MAX_PAYLOAD_BYTES);
        }
        let is_tracked = |decoration: crate::module::Decoration| decoration.kind == Decoration::TrackFinishWritingAMDX;
        let tracks_writers = self.module.decorations_with_members(ty.id).any(is_tracked);
        Ok(Payload { bytes, align: ty.align.max(4), tracks_writers })
    }

    /// The constant that a decoration of an array type names.
    fn decorated(&mut self, array: TypeId, kind: Decoration) -> Result<Option<u32>> {
        self.module.decoration(self.types[array].id, kind).map(|id| self.literal(id)).transpose()
    }

    fn most_payloads(&mut self, array: TypeId) -> Result<u32> {
        let shared = self.module.decoration(self.types[array].id, Decoration::NodeSharesPayloadLimitsWithAMDX);
        let array = shared.map_or(Ok(array), |id| self.ty(id))?;
        match self.decorated(array, Decoration::NodeMaxPayloadsAMDX)? {
            None => bail!(Invalid, "{} has no NodeMaxPayloadsAMDX", self.types.describe(array)),
            Some(count @ ..=node::MAX_PAYLOADS) => Ok(count),
            Some(count) => bail!(TooLarge, "NodeMaxPayloadsAMDX is {count}, and the limit is {}", node::MAX_PAYLOADS),
        }
    }

    /// Searches a struct, and the structs in it.
    fn grid_field(&mut self, ty: TypeId) -> Result<Option<GridField>> {
        let marked = (self.module.decorations_with_members(self.types[ty].id))
            .find(|decoration| decoration.kind == Decoration::PayloadDispatchIndirectAMDX)
            .and_then(|decoration| decoration.member);
        for (index, member) in (0..).zip(self.types.members(ty).to_vec()) {
            self.budget.spend(1)?;
            let inner =
                if marked == Some(index) { Some(self.grid_of(member.ty)?) } else { self.grid_field(member.ty)? };
            if let Some(field) = inner {
                return Ok(Some(GridField {
                    offset: field.offset + member.offsets[Layout::Explicit as usize],
                    ..field
                }));
            }
        }
        Ok(None)
    }

    fn grid_of(&self, ty: TypeId) -> Result<GridField> {
        let (scalar, axes, step) = match self.types[ty].kind {
            Kind::Array { element, length: Some(length) } => {
                (self.shape(element)?.scalar, length, self.types[ty].traits.array_stride)
            }
            _ => self.shape(ty).map(|shape| (shape.scalar, shape.count.into(), None))?,
        };
        let is_dense = step.is_none_or(|step| step == scalar.bytes());
        ensure!(
            matches!(scalar, Scalar::Int(..=32)) && axes <= 3 && is_dense,
            "a grid is up to three adjacent integers of up to 32 bits, not {}",
            self.types.describe(ty)
        );
        Ok(GridField { offset: 0, axes, bytes_per_axis: scalar.bytes() })
    }

    /// The output that an array type and an index name, which is added if it is new.
    fn output(&mut self, array: TypeId, index: Value) -> Result<u16> {
        let base = self.decorated(array, Decoration::PayloadNodeBaseIndexAMDX)?.unwrap_or(0);
        let only = self.b.constant(index).map(|index| index.saturating_add(base));
        let mut known = self.nodes.output_types.iter().zip(&self.nodes.info.outputs);
        if let Some(position) = known.position(|(&ty, output)| ty == array && output.only == only) {
            return Ok(position as u16);
        }
        if self.nodes.output_types.len() == node::MAX_OUTPUTS as usize {
            bail!(TooLarge, "the node has more than {} outputs", node::MAX_OUTPUTS);
        }
        let id = self.types[array].id;
        let name = self.module.decoration(id, Decoration::PayloadNodeNameAMDX);
        let output = Output {
            name: self.string(name.ok_or_else(|| error!(Invalid, "%{id} has no PayloadNodeNameAMDX"))?)?,
            payload: self.payload(array)?,
            base,
            end: self.decorated(array, Decoration::PayloadNodeArraySizeAMDX)?,
            only,
            is_sparse: self.module.has(id, Decoration::PayloadNodeSparseArrayAMDX),
            limit: self.most_payloads(array)?,
            burst: None,
        };
        self.nodes.info.outputs.push(output);
        self.nodes.output_types.push(array);
        Ok(self.nodes.output_types.len() as u16 - 1)
    }

    pub(super) fn place_incoming(&mut self, array: TypeId) -> Result<Pointer> {
        self.require_node()?;
        ensure!(
            self.payload(array)? == self.nodes.info.input,
            "an input payload is not in the entry point's interface"
        );
        Ok(Pointer::new(Place::Incoming, Layout::Explicit, array, 1))
    }

    /// The handle of the input.
    pub(super) fn load_incoming(&mut self, array: TypeId) -> Operand {
        let count = match self.nodes.info.launch {
            Launch::Coalescing(2..) => self.b.node(NodeOp::InputCount, &[]),
            _ => self.b.word(1),
        };
        let start = self.b.word(0);
        self.value_from(array, &[start, count])
    }

    fn payload_handle(&mut self, array: Pointer) -> Result<[Value; 2]> {
        self.payload_type(array.pointee)?;
        let start = self.load(array)?.start as usize;
        Ok([self.slots[start], self.slots[start + 1]])
    }

    /// Points to one payload of an array.
    pub(super) fn nth_payload(&mut self, array: Pointer, index: Value) -> Result<Pointer> {
        self.require_node()?;
        let ([start, _], payload) = (self.payload_handle(array)?, self.payload(array.pointee)?);
        let has_target = self.module.has(self.types[array.pointee].id, Decoration::PayloadNodeNameAMDX);
        let space =
            if has_target && !matches!(array.place, Place::Incoming) { Space::Outgoing } else { Space::Incoming };
        let most = match (space, self.nodes.info.launch) {
            (Space::Outgoing, _) => self.most_payloads(array.pointee)?,
            (_, Launch::Coalescing(batch)) => batch,
            _ => 1,
        };
        let index = self.b.min_u(index, most.saturating_sub(1));
        let distance = self.b.mul(index, payload.stride());
        let place = Place::Memory(space, self.b.add(start, distance));
        let mut pointer = Pointer::new(place, Layout::Explicit, self.payload_type(array.pointee)?, payload.align);
        pointer.flags = array.flags;
        Ok(pointer)
    }

    pub(super) fn node_instruction(&mut self, inst: Inst) -> Result<()> {
        self.require_node()?;
        if inst.op == Op::EnqueueNodePayloadsAMDX {
            let array = self.pointer(inst.first::<1>()?[0])?;
            let [start, _] = self.payload_handle(array)?;
            self.b.node(NodeOp::Enqueue, &[start]);
            return Ok(());
        }
        let (target, operands) = self.target(inst)?;
        let (result, shape) = match inst.op {
            Op::AllocateNodePayloadsAMDX => return self.allocate_payloads(target, operands),
            Op::NodePayloadArrayLengthAMDX => {
                let array = self.pointer(operands.first::<1>()?[0])?;
                (self.payload_handle(array)?[1], Shape::WORD)
            }
            Op::IsNodePayloadValidAMDX => {
                let [array, index] = operands.first()?;
                let index = self.word(index, false)?;
                let output = self.output(self.ty(array)?, index)?;
                (self.b.node(NodeOp::IsValid(output), &[index]), Shape::BOOL)
            }
            _ => {
                let NodeInfo { input, launch, .. } = self.nodes.info;
                ensure!(input.tracks_writers, "the input payload is not decorated TrackFinishWritingAMDX");
                ensure!(!matches!(launch, Launch::Coalescing(_)), "a coalescing node has no grid to wait for");
                (self.b.node(NodeOp::FinishWriting, &[]), Shape::BOOL)
            }
        };
        self.define_components(target, Few::one(result), shape)
    }

    /// The result points to a new variable that holds the handle.
    fn allocate_payloads(&mut self, target: Target, operands: Inst) -> Result<()> {
        let ([scope, count, index], array) = (operands.first()?, self.pointer_type(target.ty)?.1);
        let (scope, count, index) = (self.scope(scope)?, self.word(count, false)?, self.word(index, false)?);
        ensure!(matches!(scope, Scope::Invocation | Scope::Workgroup), "payloads cannot have {scope:?} scope");
        ensure!(self.options.stage == ochre_ir::Stage::Compute, "only a compute node can allocate payloads");
        let output = self.output(array, index)?;
        let allocation = self.b.node(NodeOp::Allocate(output, scope), &[count, index]);
        let handle = self.b.split(allocation);
        let (handle, registers) = (self.value_from(array, &handle), self.declare_registers(array)?);
        self.write_registers(registers, handle)?;
        self.define_pointer(target, Pointer::new(Place::Registers(registers), Layout::Slots, array, 1))
    }
}
