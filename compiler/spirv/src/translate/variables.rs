//! Gives each variable its place: registers, a local array, a constant table, shared memory or a descriptor.

use hashbrown::HashMap;

use ochre_ir::{Access, AccessFlags, Modes, Space, Stage};
use spirv::{Decoration, Op, StorageClass};

use super::Translator;
use super::descriptors::DerivedLayout;
use super::dominance::Node;
use super::modes::has_workgroup;
use super::pointers::{BEST_ALIGN, BUFFER_ALIGN, Place, Pointer};
use super::values::{Meaning, Target};
use crate::error::{Result, bail, ensure};
use crate::limits;
use crate::module::{Entry, Writes};
use crate::reader::{Id, Inst};
use crate::types::{Layout, TypeId};

/// A larger variable would slow every merge, and could not stay in registers anyway.
const MOST_REGISTER_SLOTS: u32 = 1024;
/// Selecting among this many constants is cheaper than a load.
const MOST_SELECTED_SLOTS: u32 = 4;

#[derive(Default)]
pub struct Storage {
    /// `Workgroup` variables are blocks with explicit layouts, which all start at offset 0.
    shared_blocks: bool,
    /// Where each constant lies in the shader's data.
    tables: HashMap<Id, Option<u32>>,
    pub derived: DerivedLayout,
    /// See [`Translator::strictest_flags`].
    strictest: Option<AccessFlags>,
}

impl Storage {
    pub fn shared_layout(&self) -> Layout {
        if self.shared_blocks { Layout::Explicit } else { Layout::Natural }
    }
}

/// What a decoration says about accesses.
pub fn access_flags(decoration: Decoration) -> AccessFlags {
    match decoration {
        Decoration::NonWritable => AccessFlags::READ_ONLY,
        Decoration::Coherent => AccessFlags::COHERENT,
        Decoration::Volatile => AccessFlags::VOLATILE | AccessFlags::COHERENT,
        Decoration::NonUniform => AccessFlags::NON_UNIFORM,
        _ => AccessFlags::empty(),
    }
}

fn is_ray_storage(class: StorageClass) -> bool {
    (StorageClass::CallableDataKHR..=StorageClass::ShaderRecordBufferKHR).contains(&class)
}

/// An `OpVariable`.
pub struct Declaration {
    pub target: Target,
    pub class: StorageClass,
    pub ty: TypeId,
    pub initializer: Option<Id>,
}

impl Translator<'_> {
    pub(super) fn declaration(&self, inst: Inst) -> Result<Declaration> {
        let (target, operands) = self.target(inst)?;
        let (class, ty) = self.pointer_type(target.ty)?;
        ensure!(operands.first()? == [class as u32], "the variable's storage class is not its type's");
        Ok(Declaration { target, class, ty, initializer: operands.operands.get(1).copied() })
    }

    /// What any variable or member asks of its accesses. A pointer that was a value may point into any of them.
    pub(super) fn strictest_flags(&mut self) -> AccessFlags {
        *self.storage.strictest.get_or_insert_with(|| {
            let asked: AccessFlags = self.module.all_decorations().iter().map(|it| access_flags(it.kind)).collect();
            asked & (AccessFlags::COHERENT | AccessFlags::VOLATILE)
        })
    }

    /// Places the variables that need code at the start. The rest wait for their first use, so that those of other
    /// entry points cost nothing and cause no errors.
    pub(super) fn declare_globals(&mut self, entry: &Entry) -> Result<()> {
        let module = self.module;
        // Before 1.4, the interface lists only inputs and outputs.
        let mut listed = entry.interface.to_vec();
        listed.sort_unstable();
        let may_use = |id| module.version < (1, 4) || listed.binary_search(&id).is_ok();
        for &inst in module.declarations.iter().filter(|inst| inst.op == Op::Variable) {
            let declared = self.declaration(inst).and_then(|variable| {
                self.assign(variable.target.id, Meaning::Unplaced(inst.position))?;
                let shared = variable.class == StorageClass::Workgroup && may_use(variable.target.id);
                self.storage.shared_blocks |= shared && self.types[variable.ty].traits.block;
                let is_listed = listed.binary_search(&variable.target.id).is_ok();
                let is_needed = match variable.class {
                    StorageClass::Private => true,
                    StorageClass::Input => is_listed && self.options.stage == Stage::Fragment,
                    StorageClass::Output | StorageClass::TaskPayloadWorkgroupEXT => is_listed,
                    class if is_ray_storage(class) => may_use(variable.target.id) && self.options.stage.is_function(),
                    _ => shared && variable.initializer.is_some(),
                };
                if is_needed {
                    self.place_global(inst.position)?;
                }
                Ok(())
            });
            declared.map_err(|error| inst.blame(error))?;
        }
        if self.b.info.shared_bytes > 0 {
            self.clear_shared_memory()?;
        }
        Ok(())
    }

    /// A `Workgroup` variable's initializer can only be null.
    fn clear_shared_memory(&mut self) -> Result<()> {
        let bytes = self.b.info.shared_bytes.next_multiple_of(BEST_ALIGN);
        self.b.info_mut().shared_bytes = bytes;
        let index = self.b.local_index();
        let range = [self.b.mul(index, BEST_ALIGN), self.b.word(bytes)];
        self.count(range, self.b.info.invocations() * BEST_ALIGN, |this, offset| {
            let zero = this.b.word(0);
            let zeros = this.b.tuple(&[zero; 4]);
            this.b.store(
                Access { align: BEST_ALIGN as u8, ..Access::new(Space::Shared, BEST_ALIGN as u8) },
                0,
                offset,
                zeros,
            );
            Ok(())
        })?;
        self.b.synchronise(Modes::SHARED);
        Ok(())
    }

    /// The pointer must be valid everywhere, so it may hold only constants and inputs.
    pub(super) fn place_global(&mut self, position: u32) -> Result<Pointer> {
        let variable = self.declaration(self.module.reader.at(position).inst()?)?;
        let Declaration { target: Target { id, ty }, class, .. } = variable;
        // A chain of these would recurse without bound. Only a `Private` variable may start as a pointer.
        let is_unplaced = |id| matches!(self.meaning(id), Meaning::Unplaced(_));
        let is_sound = class == StorageClass::Private || !variable.initializer.is_some_and(is_unplaced);
        ensure!(is_sound, "the initializer of %{id} is not a constant");
        // Its initializer must not find it again.
        self.assign(id, Meaning::None)?;
        let mut pointer = match class {
            StorageClass::Private => self.place_private(&variable)?,
            StorageClass::Workgroup if has_workgroup(self.options.stage) => self.place_shared(&variable)?,
            StorageClass::Uniform | StorageClass::StorageBuffer | StorageClass::UniformConstant => {
                self.place_descriptors(&variable)?
            }
            StorageClass::PushConstant => Pointer::new(Place::PushConstants, Layout::Explicit, variable.ty, BEST_ALIGN),
            StorageClass::Input | StorageClass::Output => self.place_interface(&variable)?,
            StorageClass::NodePayloadAMDX => self.place_incoming(variable.ty)?,
            StorageClass::TaskPayloadWorkgroupEXT => self.place_payload(&variable, Layout::Natural)?,
            _ if is_ray_storage(class) && self.flow.calls.is_empty() => self.place_ray_storage(&variable)?,
            _ => bail!(Unsupported, "%{id} is in {class:?} storage, in a {:?} shader", self.options.stage),
        };
        pointer.flags |= self.decorated_flags(id);
        if let (StorageClass::Output, Some(initializer)) = (class, variable.initializer) {
            let value = self.operand_of(initializer, variable.ty)?;
            self.store(pointer, value)?;
        }
        self.pointers.push(pointer);
        self.assign(id, Meaning::Pointer { ty, index: self.pointers.len() as u32 - 1, node: Node::ROOT })?;
        Ok(pointer)
    }

    pub(super) fn declare_local(&mut self, inst: Inst) -> Result<()> {
        let variable = self.declaration(inst)?;
        ensure!(variable.class == StorageClass::Function, "a {:?} variable is inside a function", variable.class);
        let pointer = self.place_private(&variable)?;
        if let (Place::Registers(registers), Some(call)) = (pointer.place, self.flow.calls.last_mut()) {
            call.variables.push(registers);
        }
        self.define_pointer(variable.target, pointer)
    }

    pub(super) fn place_private(&mut self, variable: &Declaration) -> Result<Pointer> {
        let (id, ty) = (variable.target.id, self.types[variable.ty]);
        let (usage, bytes) = (self.module.variable_use(id), ty.size(Layout::Words));
        let pointer = if !(usage.indexed && ty.indexable) && ty.slots() <= MOST_REGISTER_SLOTS {
            Pointer::new(Place::Registers(self.declare_registers(variable.ty)?), Layout::Slots, variable.ty, 1)
        } else if bytes > limits::VARIABLE_BYTES {
            bail!(TooLarge, "the variable %{id} takes more than {} bytes", limits::VARIABLE_BYTES);
        } else if let Writes::Constant(constant) = usage.writes
            && let Some(start) = self.table(constant, variable.ty)?
        {
            return Ok(Pointer::new(Place::Table { start, bytes }, Layout::Words, variable.ty, BUFFER_ALIGN));
        } else {
            // The passes keep a word for each of its words.
            self.budget.spend(bytes as usize / 4)?;
            Pointer::new(Place::Memory(Space::Local, self.b.local(bytes)), Layout::Words, variable.ty, BUFFER_ALIGN)
        };
        if let Some(initializer) = variable.initializer {
            let value = self.operand_of(initializer, variable.ty)?;
            self.store(pointer, value)?;
        }
        Ok(pointer)
    }

    /// Stores a constant with the code, if it has this type and is worth it.
    fn table(&mut self, constant: Id, ty: TypeId) -> Result<Option<u32>> {
        let value = self.operand(constant)?;
        if self.types[value.ty].structure != self.types[ty].structure || self.types[ty].slots() <= MOST_SELECTED_SLOTS {
            return Ok(None);
        }
        if let Some(&known) = self.storage.tables.get(&constant) {
            return Ok(known);
        }
        self.budget.spend(self.range(value).len())?;
        let words = self.slots[self.range(value)].iter().try_fold(Vec::new(), |mut words, &slot| {
            let bits = self.b.wide_constant(slot)?;
            words.extend(&[bits as u32, (bits >> 32) as u32][..self.b.ty(slot).words().into()]);
            Some(words)
        });
        let start = words.map(|words| self.b.table(&words));
        self.storage.tables.insert(constant, start);
        Ok(start)
    }

    /// Makes shared memory reach at least this far.
    fn extend_shared(&mut self, end: u32) -> Result<()> {
        if end > limits::SHARED_BYTES {
            bail!(
                TooLarge,
                "its workgroup variables take at least {end} bytes, and the limit is {}",
                limits::SHARED_BYTES
            );
        }
        self.b.info_mut().shared_bytes = self.b.info.shared_bytes.max(end);
        Ok(())
    }

    /// Makes room after all else in shared memory, and returns its start.
    pub(super) fn reserve_shared(&mut self, bytes: u32, align: u32) -> Result<u32> {
        // Wide accesses want 16 bytes. Asking no more than divides the size keeps the padding below the size.
        let start = self.b.info.shared_bytes.next_multiple_of(align.max(1 << (bytes | BEST_ALIGN).trailing_zeros()));
        self.extend_shared(start.saturating_add(bytes)).map(|()| start)
    }

    fn place_shared(&mut self, variable: &Declaration) -> Result<Pointer> {
        let ty = self.types[variable.ty];
        let layout = if ty.traits.block { Layout::Explicit } else { Layout::Natural };
        let mut pointer = Pointer::new(Place::Memory(Space::Shared, self.b.word(0)), layout, variable.ty, BEST_ALIGN);
        if ty.traits.block {
            return self.extend_shared(ty.size(layout)).map(|()| pointer);
        }
        let start = self.reserve_shared(ty.size(layout), ty.align)?;
        self.b.info_mut().shared_variables.push(start);
        pointer.object = self.b.info.shared_variables.len().try_into().unwrap_or(0);
        Ok(pointer.advanced(start))
    }

    /// What a task shader passes on. `VK_NV_mesh_shader` gives it an explicit layout.
    pub(super) fn place_payload(&mut self, variable: &Declaration, layout: Layout) -> Result<Pointer> {
        let (id, stage) = (variable.target.id, self.options.stage);
        ensure!(matches!(stage, Stage::Task | Stage::Mesh), "%{id} is a task payload, in a {stage:?} shader");
        let bytes = self.types[variable.ty].size(layout);
        if bytes > limits::TASK_PAYLOAD_BYTES {
            bail!(TooLarge, "its task payload takes {bytes} bytes, and the limit is {}", limits::TASK_PAYLOAD_BYTES);
        }
        self.b.info_mut().mesh.payload_bytes = self.b.info.mesh.payload_bytes.max(bytes);
        Ok(Pointer::new(Place::Memory(Space::Payload, self.b.word(0)), layout, variable.ty, BEST_ALIGN))
    }
}
