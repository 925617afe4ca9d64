//! Ray tracing: the hardware's BVH instructions, and calls between separately compiled shaders.
//!
//! A shader of a ray-tracing stage is a function. It finds its return address in `Input::Scalar(0)`, uniform arguments
//! from `Input::Scalar(2)` on, and the others from `Input::Vector(0)` on. Its scratch memory is a frame on a stack. An
//! access to [`Space::Scratch`](crate::Space::Scratch) whose base is not 0 goes to that uniform address on the stack.

use std::fmt;

use crate::shader::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RayOp {
    /// Describes all of memory as nodes. It is made where it stands, unlike a constant, and so can precede a loop.
    Descriptor,
    /// `[descriptor, node, extent, origin and direction and its reciprocal]`: a box node's children that the ray
    /// hits, nearest first, or the numerator and denominator of a triangle's distance and two more numerators.
    Intersect,
    /// `[stack, visited, children]` on a ring of this many entries in shared memory: the first child after `visited`,
    /// with the later ones pushed, or else a popped entry; and then the new `stack`. If `visited` is all ones, no
    /// child is passed over.
    Stack(u8),
    /// The address of the shader's own frame.
    Frame,
    /// `[uniform 32-bit code address, uniform arguments, other arguments, yet others]` to this many words.
    /// Undefined arguments cost nothing.
    Call(u8),
    /// `[return address, results]`. Stands at the end, outside every region. Without one, the wave ends.
    Return,
}

impl RayOp {
    pub fn has_effect(self) -> bool {
        !matches!(self, Self::Descriptor | Self::Intersect | Self::Frame)
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Descriptor | Self::Intersect => Type::Words(4),
            Self::Stack(_) => Type::PAIR,
            Self::Frame => Type::WORD,
            Self::Call(0) | Self::Return => Type::Void,
            Self::Call(words) => Type::Words(words),
        }
    }

    pub(crate) fn accepts(self, operands: &[Type]) -> bool {
        match self {
            Self::Intersect => operands == [Type::Words(4), Type::PAIR, Type::WORD, Type::Words(9)],
            Self::Stack(_) => operands == [Type::WORD, Type::WORD, Type::Words(4)],
            Self::Descriptor | Self::Frame => operands.is_empty(),
            Self::Call(_) | Self::Return => {
                operands.first() == Some(&Type::WORD) && operands.iter().all(|ty| matches!(ty, Type::Words(_)))
            }
        }
    }
}

impl fmt::Display for RayOp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Descriptor => f.write_str("bvh_descriptor"),
            Self::Intersect => f.write_str("intersect"),
            Self::Stack(entries) => write!(f, "bvh_stack {entries}"),
            Self::Frame => f.write_str("frame"),
            Self::Call(words) => write!(f, "call {words}"),
            Self::Return => f.write_str("return"),
        }
    }
}
