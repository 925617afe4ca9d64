//! Ray queries. Each instruction loads the query's words from its variable, and stores them if it changes any.

use ochre_ir::Stage;
use ochre_kernel::{Data, Word, extend};
use ochre_rays::format::{InstanceNode, Leaf};
use ochre_rays::pipeline::TRAVERSAL_SHARED_BYTES;
use ochre_rays::query::{Queries, Query};
use ochre_rays::stack::Stack;
use ochre_rays::walk::FRONT_FACE;
use spirv::{Op, StorageClass};

use super::Translator;
use super::pointers::{BEST_ALIGN, Pointer};
use super::rays::by_columns;
use crate::error::{Result, ensure, error};
use crate::reader::{Id, Inst};
use crate::types::{Kind, Layout};

/// With more shared memory than this, too few workgroups would fit.
const MOST_SHARED_BYTES: u32 = 32 << 10;

pub fn is_ray_query(op: Op) -> bool {
    (Op::RayQueryInitializeKHR..=Op::RayQueryGetIntersectionTypeKHR).contains(&op)
        || (Op::RayQueryGetRayTMinKHR..=Op::RayQueryGetIntersectionWorldToObjectKHR).contains(&op)
        || op == Op::RayQueryGetIntersectionTriangleVertexPositionsKHR
}

fn answer(op: Op, query: Query, is_committed: bool) -> Vec<Word> {
    let intersection = if is_committed { query.committed } else { query.candidate };
    let (hit, primitive) = (intersection.hit, intersection.hit.primitive(query.structure));
    match op {
        Op::RayQueryGetRayTMinKHR => query.ray.t_min.to_words(),
        Op::RayQueryGetRayFlagsKHR => query.ray.flags().to_words(),
        Op::RayQueryGetWorldRayOriginKHR => query.ray.origin.to_words(),
        Op::RayQueryGetWorldRayDirectionKHR => query.ray.direction.to_words(),
        Op::RayQueryGetIntersectionCandidateAABBOpaqueKHR => query.is_candidate_opaque.to_words(),
        Op::RayQueryGetIntersectionTypeKHR => (intersection.found - u32::from(!is_committed)).to_words(),
        Op::RayQueryGetIntersectionTKHR => hit.t.to_words(),
        Op::RayQueryGetIntersectionBarycentricsKHR => hit.barycentrics.to_words(),
        Op::RayQueryGetIntersectionFrontFaceKHR => hit.kind.eq(FRONT_FACE).to_words(),
        Op::RayQueryGetIntersectionInstanceCustomIndexKHR => primitive.custom_index().to_words(),
        Op::RayQueryGetIntersectionInstanceIdKHR => primitive.instance.get(InstanceNode::index).to_words(),
        Op::RayQueryGetIntersectionInstanceShaderBindingTableRecordOffsetKHR => primitive.table_offset().to_words(),
        Op::RayQueryGetIntersectionGeometryIndexKHR => primitive.geometry_index().to_words(),
        Op::RayQueryGetIntersectionPrimitiveIndexKHR => primitive.leaf.get(Leaf::primitive).to_words(),
        Op::RayQueryGetIntersectionObjectRayOriginKHR => query.ray.inside(primitive.instance).origin.to_words(),
        Op::RayQueryGetIntersectionObjectRayDirectionKHR => query.ray.inside(primitive.instance).direction.to_words(),
        Op::RayQueryGetIntersectionObjectToWorldKHR => {
            by_columns(primitive.instance.get(InstanceNode::object_to_world))
        }
        Op::RayQueryGetIntersectionWorldToObjectKHR => {
            by_columns(primitive.instance.get(InstanceNode::world_to_object))
        }
        _ => primitive.leaf.get(Leaf::vertices).to_words(),
    }
}

impl Translator<'_> {
    /// Puts the stack in shared memory, after anything else that could be there, if the stage has room.
    pub(super) fn begin_queries(&mut self) {
        if !self.rays.declares_queries {
            return;
        }
        let start = match self.options.stage {
            Stage::Compute => self.most_shared_bytes(),
            stage if stage.is_function() => TRAVERSAL_SHARED_BYTES,
            _ => u32::MAX,
        };
        let end = start.saturating_add(Stack::shared_bytes(self.b.info.invocations()));
        let stack = if end <= MOST_SHARED_BYTES {
            self.rays.stack_end = end;
            Stack::Shared { start }
        } else {
            Stack::private(&mut self.b)
        };
        self.rays.queries = Some(Queries::new(&mut self.b, stack));
    }

    fn most_shared_bytes(&self) -> u32 {
        let variables = self.module.declarations.iter().filter(|inst| inst.op == Op::Variable);
        let shared =
            variables.flat_map(|&inst| self.declaration(inst)).filter(|it| it.class == StorageClass::Workgroup);
        shared.map(|variable| self.types[variable.ty]).fold(0, |sum: u32, ty| {
            let bytes = ty.size(if ty.traits.block { Layout::Explicit } else { Layout::Natural });
            sum.saturating_add(bytes.saturating_add(BEST_ALIGN - 1) & !(BEST_ALIGN - 1))
        })
    }

    fn load_query(&mut self, id: Id) -> Result<(Pointer, Query)> {
        let pointer = self.pointer(id)?;
        ensure!(self.types[pointer.pointee].kind == Kind::RayQuery, "%{id} does not point to a ray query");
        let value = self.load(pointer)?;
        let words = self.words_of(value);
        Ok((pointer, extend(&mut self.b, || Query::from_words(words))))
    }

    fn store_query(&mut self, pointer: Pointer, make: impl FnOnce() -> Query) -> Result<()> {
        let words = extend(&mut self.b, || make().to_words());
        let value = self.value_from_words(pointer.pointee, &words)?;
        self.store(pointer, value)
    }

    pub(super) fn ray_query(&mut self, inst: Inst) -> Result<()> {
        let queries = self.rays.queries.ok_or_else(|| error!(Invalid, "the module has no ray query type"))?;
        self.rays.uses_queries = true;
        if (Op::RayQueryInitializeKHR..Op::RayQueryProceedKHR).contains(&inst.op) {
            return self.change_query(inst, queries);
        }
        let (target, operands) = self.target(inst)?;
        let ([id], which) = operands.split()?;
        let (pointer, query) = self.load_query(id)?;
        let words = if inst.op == Op::RayQueryProceedKHR {
            let (query, words) = extend(&mut self.b, || {
                let (query, has_candidate) = queries.proceed(query);
                (query, has_candidate.to_words())
            });
            self.store_query(pointer, || query)?;
            words
        } else {
            let is_committed = which.first().map(|&which| self.literal(which)).transpose()? == Some(1);
            extend(&mut self.b, || answer(inst.op, query, is_committed))
        };
        let value = self.value_from_words(target.ty, &words)?;
        self.define(target.id, value)
    }

    fn change_query(&mut self, inst: Inst, queries: Queries) -> Result<()> {
        let (pointer, query) = self.load_query(inst.first::<1>()?[0])?;
        match inst.op {
            Op::RayQueryInitializeKHR => {
                let [_, structure, flags, mask, path @ ..] = inst.first::<8>()?;
                let (structure, ray, t_max) = self.ray([structure, flags, mask], path)?;
                self.store_query(pointer, || queries.start(structure, ray, t_max))
            }
            Op::RayQueryGenerateIntersectionKHR => {
                let t = self.real(inst.first::<2>()?[1])?;
                self.store_query(pointer, || query.commit(Some(t)))
            }
            Op::RayQueryConfirmIntersectionKHR => self.store_query(pointer, || query.commit(None)),
            _ => self.store_query(pointer, || query.terminate()),
        }
    }
}
