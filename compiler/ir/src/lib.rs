//! The shader IR, its builder and its passes.
//!
//! A [`Shader`] is one array of small instructions in program order, in SSA form. Control flow is structured: markers
//! in the array begin and end ifs, blocks and loops, and an exit leaves any enclosing block. Lanes that part inside
//! a region meet again at its end. Values merge through a region's parameters.
//!
//! After any pass, a value is used only where it dominates, and never outside the arm or loop that makes it.
//! Dead instructions stay in the array until the next pass; [`analysis::Uses`] tells them apart.

#![forbid(unsafe_code)]

pub mod abi;
pub mod analysis;
mod bits;
mod builder;
mod divide;
mod eval;
mod fold;
mod image;
mod info;
pub mod layout;
mod lines;
mod memory;
mod names;
pub mod node;
mod observer;
mod op;
pub mod passes;
mod ray;
mod shader;
mod stage;
pub mod text;
mod verify;
pub mod ycbcr;

pub use bits::Bits;
pub use builder::{Builder, IntoValue, Label, Variable};
pub use image::{Dim, Extras, Image, ImageOp, Level};
pub use info::{Denormals, FloatControls, FloatMode, Info, Stage};
pub use lines::{FileId, LineId, Lines, SourceLine};
pub use memory::{Access, AccessFlags, AtomicOp, Barrier, Modes, Scope, Semantics, Space};
pub use names::Named;
pub use observer::Observer;
pub use op::{Clock, Convert, Float, FloatCmp, FloatOp, Input, IntCmp, IntOp, LaneOp, MatrixFormat, Op, Reduction};
pub use ray::RayOp;
pub use shader::{Flags, Hint, Inst, MAX_SIZE, Region, RegionData, RegionKind, Shader, Type, Value};
pub use stage::{Builtin, FragmentModes, Interpolation, MeshInfo, RasterOp, Slot, Spot, StageOp, Topology, Varying};
pub use verify::VerifyError;
