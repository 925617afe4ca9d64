//! An index of a module, made in one sweep: what the walk must know before it reaches an instruction.
//!
//! Nothing here depends on the entry point or on specialization.

mod capabilities;
mod decorations;
mod functions;
mod sources;

use hashbrown::HashMap;
use ochre_ir::Stage;
use spirv::{Capability, ExecutionModel, Op};

pub use self::decorations::Decoration;
pub use self::functions::{Block, BlockId, Function, Merge, VariableUse, Writes};
use crate::error::{Result, bail, ensure, error};
use crate::limits::Budget;
use crate::reader::{Header, Id, Inst, Reader, enumerant};

pub struct Entry<'a> {
    pub model: ExecutionModel,
    pub function: Id,
    pub name: String,
    pub interface: &'a [Id],
}

impl<'a> Entry<'a> {
    pub fn read(inst: Inst<'a>) -> Result<Self> {
        let [model, function] = inst.first()?;
        let (name, interface) = inst.skip(2).string()?;
        Ok(Self { model: enumerant!(ExecutionModel, model)?, function, name, interface })
    }

    pub fn stage(&self) -> Option<Stage> {
        match self.model {
            ExecutionModel::GLCompute | ExecutionModel::Kernel => Some(Stage::Compute),
            ExecutionModel::Vertex => Some(Stage::Vertex),
            ExecutionModel::TaskEXT | ExecutionModel::TaskNV => Some(Stage::Task),
            ExecutionModel::MeshEXT | ExecutionModel::MeshNV => Some(Stage::Mesh),
            ExecutionModel::Fragment => Some(Stage::Fragment),
            ExecutionModel::RayGenerationKHR => Some(Stage::RayGeneration),
            ExecutionModel::IntersectionKHR => Some(Stage::Intersection),
            ExecutionModel::AnyHitKHR => Some(Stage::AnyHit),
            ExecutionModel::ClosestHitKHR => Some(Stage::ClosestHit),
            ExecutionModel::MissKHR => Some(Stage::Miss),
            ExecutionModel::CallableKHR => Some(Stage::Callable),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Other,
    Constant,
    Block(BlockId),
    /// Indexes [`Module::functions`].
    Function(u32),
    /// A variable, or a pointer into one. Indexes [`Module::variables`].
    Pointer(u32),
    /// A string constant, with its position.
    String(u32),
    /// An `OpString`, with its position.
    Text(u32),
    GlslSet,
    OpenclSet,
    /// The non-semantic set that gives source lines.
    DebugSet,
    NonSemanticSet,
}

#[derive(Clone, Copy, Default)]
struct Note {
    role: Role,
    /// One past the index of its latest decoration, or 0.
    decorations: u32,
}

pub struct Module<'a> {
    pub version: (u8, u8),
    generator: u32,
    /// It is read as OpenCL's, not as Vulkan's.
    pub is_kernel: bool,
    pub reader: Reader<'a>,
    pub entries: Vec<Entry<'a>>,
    pub modes: Vec<Inst<'a>>,
    /// Types, constants and global variables.
    pub declarations: Vec<Inst<'a>>,
    pub uses_subgroups: bool,
    pub uses_ray_queries: bool,
    pub functions: Vec<Function>,
    pub blocks: Vec<Block>,
    variables: Vec<VariableUse>,
    decorations: Vec<Decoration>,
    /// By the id that stands for a file: the position of its text.
    sources: HashMap<Id, u32>,
    /// By id.
    notes: Vec<Note>,
}

impl<'a> Module<'a> {
    pub fn index(words: &'a [u32], is_kernel: bool) -> Result<Self> {
        let Header { version, generator, bound, instructions: mut reader } = Header::read(words)?;
        let mut module = Self {
            version,
            generator,
            is_kernel,
            reader,
            entries: Vec::new(),
            modes: Vec::new(),
            declarations: Vec::with_capacity(words.len().min(1024) / 4),
            uses_subgroups: false,
            uses_ray_queries: false,
            functions: Vec::new(),
            blocks: Vec::new(),
            variables: Vec::new(),
            decorations: Vec::new(),
            sources: HashMap::new(),
            notes: vec![Note::default(); bound as usize],
        };
        let mut budget = Budget::new();
        while let Some(inst) = reader.next_inst()? {
            module.index_global(inst, &mut reader, &mut budget).map_err(|error| inst.blame(error))?;
        }
        module.find_branch_targets()?;
        Ok(module)
    }

    fn index_global(&mut self, inst: Inst<'a>, reader: &mut Reader<'a>, budget: &mut Budget) -> Result<()> {
        match inst.op {
            Op::Capability if capabilities::MIXED_DOTS.contains(&inst.first::<1>()?[0]) => {}
            Op::Capability => {
                let capability: Capability = enumerant!(Capability, inst.first::<1>()?[0])?;
                capabilities::check(capability, self.is_kernel)?;
                self.uses_subgroups |= capabilities::exposes_subgroups(capability);
                self.uses_ray_queries |= capability == Capability::RayQueryKHR;
            }
            Op::ExtInstImport => {
                let role = match inst.skip(1).string()?.0 {
                    name if name == "GLSL.std.450" && !self.is_kernel => Role::GlslSet,
                    name if name == "OpenCL.std" && self.is_kernel => Role::OpenclSet,
                    name if name == "OpenCL.DebugInfo.100" && self.is_kernel => Role::NonSemanticSet,
                    // Each version only adds to the last, and glslang names the latest.
                    name if name.starts_with("NonSemantic.Shader.DebugInfo.") => Role::DebugSet,
                    name if name.starts_with("NonSemantic.") => Role::NonSemanticSet,
                    name => bail!(Unsupported, "the extended instruction set {name:?}"),
                };
                self.assign(inst.operands[0], role)?;
            }
            Op::EntryPoint => self.entries.push(Entry::read(inst)?),
            Op::ExecutionMode | Op::ExecutionModeId => self.modes.push(inst),
            Op::Function => self.index_function(inst, reader)?,
            Op::Variable => {
                self.index_variable(inst)?;
                self.declarations.push(inst);
            }
            Op::Undef => self.declarations.push(inst),
            Op::ConstantStringAMDX | Op::SpecConstantStringAMDX => {
                self.assign(inst.first::<1>()?[0], Role::String(inst.position))?;
            }
            Op::MemoryModel if self.is_kernel => match enumerant!(AddressingModel, inst.first::<1>()?[0])? {
                spirv::AddressingModel::Physical64 => {}
                model => {
                    bail!(Unsupported, "{model:?} addressing; compile kernels for a 64-bit target, such as spir64")
                }
            },
            // Each extension that matters also brings a capability.
            Op::Extension | Op::MemoryModel => {}
            op if op.is_annotation() => self.index_annotation(inst, budget)?,
            op if op.is_type() => self.declarations.push(inst),
            op if op.is_constant() => {
                self.assign(inst.first::<2>()?[1], Role::Constant)?;
                self.declarations.push(inst);
            }
            _ if self.is_non_semantic(inst) => self.index_debug(inst),
            _ => bail!(Invalid, "this instruction cannot stand outside a function"),
        }
        Ok(())
    }

    pub fn bound(&self) -> usize {
        self.notes.len()
    }

    fn note_mut(&mut self, id: Id) -> Result<&mut Note> {
        let bound = self.bound();
        self.notes.get_mut(id as usize).ok_or_else(|| error!(Invalid, "%{id} is not below the id bound, {bound}"))
    }

    fn assign(&mut self, id: Id, role: Role) -> Result<()> {
        let note = self.note_mut(id)?;
        ensure!(note.role == Role::Other, "%{id} is defined twice");
        note.role = role;
        Ok(())
    }

    #[inline]
    pub fn role(&self, id: Id) -> Role {
        self.notes.get(id as usize).map_or(Role::Other, |note| note.role)
    }

    pub fn is_non_semantic(&self, inst: Inst) -> bool {
        match (inst.op, inst.operands) {
            (Op::ExtInst | Op::ExtInstWithForwardRefsKHR, &[_, _, set, ..]) => {
                matches!(self.role(set), Role::NonSemanticSet | Role::DebugSet)
            }
            (op, _) => op == Op::Nop || op.is_debug(),
        }
    }

    /// The name under which another module must define this id.
    pub fn imported_name(&self, id: Id) -> Option<String> {
        let position = self.decoration(id, spirv::Decoration::LinkageAttributes)?;
        let (name, linkage) = self.reader.at(position).inst().ok()?.skip(2).string().ok()?;
        (linkage == [spirv::LinkageType::Import as u32]).then_some(name)
    }

    /// Before its third version, glslang left the memory semantics out of GLSL's `barrier()`.
    pub fn has_bare_barriers(&self) -> bool {
        const GLSLANG: u32 = 8;
        self.generator >> 16 == GLSLANG && self.generator & 0xffff < 3
    }

    pub fn entry(&self, name: &str, stage: Stage) -> Result<&Entry<'a>> {
        let has_stage =
            |entry: &Entry| entry.stage() == Some(stage) && (entry.model == ExecutionModel::Kernel) == self.is_kernel;
        self.entries.iter().find(|entry| entry.name == name && has_stage(entry)).ok_or_else(|| {
            let known: Vec<_> =
                self.entries.iter().map(|entry| format!("{:?} ({:?})", entry.name, entry.model)).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            error!(Mismatch, "there is no {stage:?} entry point named {name:?}; the module has {known}")
        })
    }
}
