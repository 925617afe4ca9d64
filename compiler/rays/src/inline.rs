//! Runs the shader that each lane's handle names, by a call or from a copy of its code.
//!
//! A copy is made from the shader as it was translated, so its arrays are still locals, and its arguments and results
//! are those of the calling convention.

use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, splice};
use ochre_ir::{Access, AccessFlags, Builder, Input, Inst, Op, RayOp, Shader, Space, Value, abi};
use ochre_kernel::{Data, Var, Word, emit, extend, lend, when, when_else};

use crate::function::{ACCEPTED, Arguments, Context};
use crate::link::MOST_SHADERS;

/// The shaders that can run at some point.
#[derive(Clone, Copy)]
pub(crate) enum Callees<'a> {
    /// Any that was compiled alone.
    Separate,
    Inlined(&'a [Body<'a>]),
}

pub(crate) struct Body<'a> {
    /// What its handles hold in place of an address.
    pub identity: u32,
    pub shader: &'a Shader,
    pub uses: &'a Uses,
    /// The any-hit shaders that an intersection shader may ask.
    pub callees: Vec<Body<'a>>,
}

impl Callees<'_> {
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Inlined([]))
    }

    /// Runs each lane's shader, if it has one, and lets those lanes `receive` its results. Lanes that agree go together.
    pub fn run(self, context: Context, code: Word, arguments: Arguments, results: u8, receive: &dyn Fn(Vec<Word>)) {
        match self {
            Self::Separate => when(code.ne(0), || {
                code.for_each_distinct(|callee| receive(context.call(callee, arguments, results)));
            }),
            Self::Inlined([]) => {}
            Self::Inlined([body, others @ ..]) => when_else(
                code.eq(body.identity),
                || receive(body.run(context, arguments, results)),
                || Self::Inlined(others).run(context, code, arguments, results, receive),
            ),
        }
    }

    /// Makes a handle that names no inlined shader fault, as a call to it would.
    pub fn refuse_strangers(self, code: Word) {
        if let Self::Inlined(_) = self {
            when(code.gt(MOST_SHADERS as u32), || {
                emit(|b| {
                    let address = b.pair(code.0, abi::POINTER_HIGH_WORD);
                    b.load(Access::new(Space::Global, 4).with(AccessFlags::VOLATILE), address, 0);
                });
            });
        }
    }
}

impl Body<'_> {
    fn run(&self, context: Context, arguments: Arguments, results: u8) -> Vec<Word> {
        let mut copy = Copy { body: self, context, words: arguments.to_words(), first_local: 0 };
        lend(|b| splice(b, self.shader, self.uses, &mut copy));
        copy.words.resize_with(results.into(), Word::undefined);
        copy.words
    }
}

/// The calls that a shader makes.
pub(crate) fn calls<'a>(shader: &'a Shader, uses: &'a Uses) -> impl Iterator<Item = &'a Inst> {
    let is_call = |&(value, inst): &(Value, &Inst)| matches!(inst.op, Op::Ray(RayOp::Call(_))) && uses.is_live(value);
    shader.iter().filter(is_call).map(|(_, inst)| inst)
}

/// The words of a call's or a return's operands.
pub(crate) fn words_of(b: &mut Builder, tuples: &[Value]) -> Vec<Word> {
    let mut words = Vec::new();
    for &tuple in tuples {
        words.extend((0..b.ty(tuple).words()).map(|index| Word(b.extract(tuple, index))));
    }
    words
}

/// Makes an access to the stack at `start` into one to a local array.
pub(crate) fn access_array(b: &mut Builder, mut inst: Inst, access: Access, array: Value, start: Value) -> Value {
    inst.op = inst.op.with_access(Access { space: Space::Local, ..access });
    [inst.args[0], inst.args[1]] = [array, b.add(inst.args[1], start)];
    b.emit(inst)
}

struct Copy<'a> {
    body: &'a Body<'a>,
    context: Context,
    /// The arguments, and in the end the results.
    words: Vec<Word>,
    first_local: u32,
}

impl Copy<'_> {
    /// Asks one of an intersection shader's any-hit shaders.
    fn call(&self, b: &mut Builder, call: Inst) -> Value {
        let words = words_of(b, &call.operands()[2..]);
        extend(b, || {
            let verdict = Var::<Word>::new(ACCEPTED);
            let (any_hits, arguments) = (Callees::Inlined(&self.body.callees), Arguments::from_words(words));
            any_hits.run(self.context, Word(call.args[0]), arguments, 1, &|results| verdict.set(results[0]));
            verdict.get().0
        })
    }
}

impl Pass for Copy<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        let (own, info) = (&r.old.info, r.b.info_mut());
        self.first_local = info.locals.len() as u32;
        info.locals.extend(&own.locals);
        info.shared_bytes = info.shared_bytes.max(own.shared_bytes);
        for (value, inst) in r.old.iter().filter(|&(value, _)| r.uses.is_live(value)) {
            let new = match inst.op {
                Op::Input(Input::Vector(index)) => self.words[usize::from(index)].0,
                Op::Input(Input::Scalar(abi::PAYLOAD_REGISTER)) => self.context.payload.0,
                Op::Input(Input::DataAddress) => {
                    let (tables, start) = (r.b.input(Input::DataAddress), r.b.table(&own.data));
                    let start = r.b.pair(start, 0);
                    r.b.add(tables, start)
                }
                _ => continue,
            };
            r.replace(value, new);
        }
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let old = r.old[value];
        match (old.op, old.op.access()) {
            (Op::Ray(RayOp::Return), _) => {
                let inst = r.mapped(value);
                self.words = words_of(&mut r.b, &inst.operands()[1..]);
                Some(r.b.undef(inst.ty))
            }
            (Op::Ray(RayOp::Call(_)), _) => {
                let inst = r.mapped(value);
                Some(self.call(&mut r.b, inst))
            }
            // Lanes need not take turns at a call that is gone, and without this their loop folds away.
            (Op::Lanes(_), _) if calls(r.old, r.uses).any(|call| call.args[0] == value) => Some(r.map(old.args[0])),
            (_, Some(access)) if access.space == Space::Local => {
                let mut inst = r.mapped(value);
                inst.args[0] = r.b.add(inst.args[0], self.first_local);
                Some(r.b.emit(inst))
            }
            // A shader that is inlined has no frame, so this is its incoming payload.
            (_, Some(access)) if access.space == Space::Scratch => {
                let (array, inst) = (self.context.payload_array?, r.mapped(value));
                Some(access_array(&mut r.b, inst, access, array, self.context.payload.0))
            }
            _ => None,
        }
    }
}
