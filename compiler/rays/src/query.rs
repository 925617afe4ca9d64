//! Ray queries. A query is plain data, which the front end keeps wherever it keeps the shader's other variables.
//!
//! All of a shader's queries share one stack. A query that finds another has used it goes on by the links to parents.

use ochre_ir::Builder;
use ochre_kernel::{Bool, Data, Long, Real, Var, Word, block, data, extend, when, when_else};

use crate::stack::{ALL_VISITED, Stack};
use crate::walk::{Candidate, Cursor, Hit, Ray, Walk, flag};

/// SPIR-V's types of committed intersection. A candidate's type is one less.
const NOTHING: u32 = 0;
const TRIANGLE: u32 = 1;
const GENERATED: u32 = 2;

/// In [`Query::pending`].
const FINISHED: u32 = 0;
const NO_OWNER: u32 = 0;

data! {
    pub struct Intersection {
        hit: Hit,
        found: Word,
    }

    pub struct Query {
        structure: Long,
        ray: Ray,
        cursor: Cursor,
        /// What [`Walk::run`] takes as visited, until the query has finished.
        pending: Word,
        /// Tells this query from the others that the invocation has started.
        serial: Word,
        /// A word, as the front end keeps it, so that it is seen not to change in a loop.
        has_lost_stack: Word,
        candidate: Intersection,
        is_candidate_opaque: Bool,
        /// Its distance is the ray's extent, even while nothing is committed.
        committed: Intersection,
    }
}

/// What the queries of one shader share.
#[derive(Clone, Copy)]
pub struct Queries {
    stack: Stack,
    started: Var<Word>,
    /// The serial number of the query whose entries are on the stack.
    owner: Var<Word>,
}

impl Queries {
    /// Must come at the start of the shader.
    pub fn new(b: &mut Builder, stack: Stack) -> Self {
        extend(b, || Self { stack, started: Var::new(NO_OWNER), owner: Var::new(NO_OWNER) })
    }

    /// After a call, which may have run queries of its own.
    pub fn lose_stack(self) {
        self.owner.set(NO_OWNER);
    }

    pub fn start(self, structure: Long, ray: Ray, t_max: Real) -> Query {
        let serial = self.started.get() + 1;
        self.started.set(serial);
        self.owner.set(serial);
        Query {
            structure,
            ray,
            cursor: Cursor::new(structure, ray, self.stack),
            pending: Cursor::start_in(structure),
            serial,
            has_lost_stack: 0.into(),
            committed: Intersection { hit: Hit { t: t_max, ..Hit::undefined() }, found: NOTHING.into() },
            ..Query::undefined()
        }
    }

    /// Walks to the next candidate that the shader must judge, and tells whether there is one.
    pub fn proceed(self, query: Query) -> (Query, Bool) {
        let (cursor, extent) = (Var::<Cursor>::new(query.cursor), Var::<Real>::new(query.committed.hit.t));
        let (committed, candidate) =
            (Var::<Intersection>::new(query.committed), Var::<(Intersection, Bool)>::undefined());
        let pending = Var::<Word>::new(FINISHED);

        // A query that has not taken its first step has nothing to lose.
        let was_disturbed =
            self.owner.get().ne(query.serial) & query.pending.eq(ALL_VISITED) & query.structure.ne(0u64);
        when(was_disturbed, || cursor.update(|cursor| Cursor { stack: self.stack.empty(), floor: 0.into(), ..cursor }));
        let has_lost_stack = query.has_lost_stack | was_disturbed.word();
        self.owner.set(query.serial);

        block(|finished| {
            finished.take_if(query.pending.eq(FINISHED));
            let pause = |Candidate { hit, is_opaque, .. }, found: u32| {
                candidate.set((Intersection { hit, found: found.into() }, is_opaque));
                pending.set(ALL_VISITED);
                finished.take();
            };
            let triangle = |met: Candidate| {
                let hit = met.hit;
                let commit = || {
                    committed.set(Intersection { hit, found: TRIANGLE.into() });
                    extent.set(hit.t);
                    finished.take_if(query.ray.flags_and_mask.has(flag::TERMINATE_ON_FIRST_HIT));
                };
                when_else(met.is_opaque, commit, || pause(met, TRIANGLE));
            };
            let Query { structure, ray, .. } = query;
            let walk = Walk {
                structure,
                ray,
                extent,
                cursor,
                stack: self.stack,
                has_lost_stack: has_lost_stack.ne(0),
                finished,
            };
            walk.run(query.pending, triangle, Some(&|met| pause(met, GENERATED)));
        });
        let ((candidate, is_candidate_opaque), pending) = (candidate.get(), pending.get());
        let committed = Intersection { hit: Hit { t: extent.get(), ..committed.get().hit }, ..committed.get() };
        let cursor = cursor.get();
        (
            Query { cursor, pending, has_lost_stack, candidate, is_candidate_opaque, committed, ..query },
            pending.ne(FINISHED),
        )
    }
}

impl Query {
    /// How many words [`Data::to_words`] gives.
    pub const WORDS: u32 = 46;

    /// Commits the candidate, at a distance that the shader has found if it is procedural.
    pub fn commit(self, generated: Option<Real>) -> Self {
        let hit = Hit { t: generated.unwrap_or(self.candidate.hit.t), ..self.candidate.hit };
        let pending = self.ray.flags_and_mask.has(flag::TERMINATE_ON_FIRST_HIT).select(FINISHED, self.pending);
        Self { committed: Intersection { hit, ..self.candidate }, pending, ..self }
    }

    pub fn terminate(self) -> Self {
        Self { pending: FINISHED.into(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_has_the_size_that_the_front_end_gives_it() {
        let info = ochre_ir::Info::compute("size", [1; 3], 32);
        ochre_kernel::shader(info, || assert_eq!(Query::undefined().to_words().len() as u32, Query::WORDS));
    }
}
