//! Finds the uses of a value outside the arm, loop or part of a block that makes it.

use super::Uses;
use crate::op::Op;
use crate::shader::{RegionKind, Shader, Value};

/// Each such value with its user, in the users' order.
pub(crate) fn uses_out_of_scope(shader: &Shader, uses: &Uses) -> Vec<(Value, Value)> {
    let mut found = Vec::new();
    // Each value in scope, with the position at which it was defined.
    let mut in_scope: Vec<(Value, Value)> = Vec::new();
    let mut visible = vec![false; shader.value_count()];
    for (position, inst) in shader.iter().filter(|&(position, _)| uses.is_live(position)) {
        for (index, &operand) in shader.operands(position).iter().enumerate() {
            let needed = || match inst.op {
                Op::Else(r) | Op::Loop(r) | Op::End(r) | Op::Exit(r) => uses.is_live(shader.params(r)[index]),
                _ => true,
            };
            if !visible[operand.index()] && !shader[operand].op.floats() && needed() {
                found.push((operand, position));
            }
        }
        if let Op::Else(region) | Op::End(region) = inst.op {
            let is_block = shader[region].kind == RegionKind::Block;
            let start = if is_block { shader.edges(region)[0] } else { shader[region].begin };
            while let Some((closed, _)) = in_scope.pop_if(|(_, defined)| *defined >= start) {
                visible[closed.index()] = false;
            }
        }
        let defined = match inst.op {
            Op::Loop(region) => shader.params(region),
            Op::End(region) if shader[region].kind != RegionKind::Loop => shader.params(region),
            Op::Param { .. } => &[],
            _ => std::slice::from_ref(&position),
        };
        for &value in defined {
            visible[value.index()] = true;
            in_scope.push((value, position));
        }
    }
    found
}
