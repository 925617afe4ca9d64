//! Writes a [`Program`] as SPIR-V text.

use std::collections::BTreeSet;

use super::program::*;

const SUBGROUP: u32 = 3;
const WORKGROUP: u32 = 2;
const ACQUIRE_RELEASE_SHARED: u32 = 0x108;

type Id = String;

#[derive(Default)]
struct Writer {
    constants: BTreeSet<(u32, u32)>,
    code: String,
    ids: u32,
    break_targets: Vec<Id>,
    continue_targets: Vec<Id>,
}

pub fn spirv(program: &Program) -> String {
    let mut writer = Writer::default();
    for (index, body) in program.functions.iter().enumerate() {
        writer.function(&format!("%function{index}"), |writer| writer.body(body, "OpReturn"));
    }
    writer.function("%main", |writer| writer.main(program.functions.len()));
    let constants =
        writer.constants.iter().map(|(bits, value)| format!("%u{bits}_{value} = OpConstant %u{bits} {value}\n"));
    format!("{}{}{}", include_str!("prelude.spvasm"), constants.collect::<String>(), writer.code)
}

impl Writer {
    fn id(&mut self) -> Id {
        self.ids += 1;
        format!("%v{}", self.ids)
    }

    fn line(&mut self, text: &str) {
        self.code.extend([text, "\n"]);
    }

    /// An instruction with a result.
    fn op(&mut self, name: &str, ty: &str, operands: &[&str]) -> Id {
        let id = self.id();
        self.line(&format!("{id} = Op{name} %{ty} {}", operands.join(" ")));
        id
    }

    fn constant(&mut self, bits: u32, value: u32) -> Id {
        self.constants.insert((bits, value));
        format!("%u{bits}_{value}")
    }

    fn with_constant(&mut self, name: &str, operand: &str, value: u32) -> Id {
        let constant = self.constant(32, value);
        self.op(name, "u32", &[operand, &constant])
    }

    fn label(&mut self, id: &str) {
        self.line(&format!("{id} = OpLabel"));
    }

    fn function(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.line(&format!("{name} = OpFunction %void None %function"));
        self.label(&format!("{name}_entry"));
        body(self);
        self.line("OpFunctionEnd");
    }

    fn main(&mut self, functions: usize) {
        let lane = self.expr(&Expr::LocalIndex);
        for word in 0..WORDS {
            let value = if word < UNIFORM_WORDS {
                self.expr(&Expr::Push(word as u32))
            } else {
                let moved = self.with_constant("IAdd", &lane, word as u32 * 5);
                let element = self.with_constant("UMod", &moved, INPUT_WORDS);
                self.load(Memory::Input(32), &element)
            };
            self.assign(word, &value);
        }
        let [scope, semantics] = [WORKGROUP, ACQUIRE_RELEASE_SHARED].map(|value| self.constant(32, value));
        let barrier = format!("OpControlBarrier {scope} {scope} {semantics}");
        for function in 0..functions {
            self.statement(&Statement::Call(function));
            let (last, next) = (self.expr(&Expr::Word(WORDS - 1)), self.with_constant("IAdd", &lane, 1));
            let next = self.with_constant("UMod", &next, INVOCATIONS);
            let [own, other] = [&lane, &next].map(|index| self.op("AccessChain", "shared_u32", &["%exchange", index]));
            self.line(&format!("OpStore {own} {last}\n{barrier}"));
            let taken = self.op("Load", "u32", &[&other]);
            self.assign(WORDS - 1, &taken);
            self.line(&barrier);
        }
        let flag = |flag| Expr::Select(Box::new((Condition::Flag(flag), Expr::Constant(1), Expr::Constant(0))));
        for (element, result) in (OWN_WORDS..).zip((0..WORDS).map(Expr::Word).chain((0..FLAGS).map(flag))) {
            let (element, value) = (self.constant(32, element), self.expr(&result));
            self.store(Memory::Output(32), &element, &value);
        }
        self.line("OpReturn");
    }

    /// Ends with `otherwise` unless the statements end in a jump.
    fn body(&mut self, statements: &[Statement], otherwise: &str) {
        statements.iter().for_each(|statement| self.statement(statement));
        if !matches!(statements.last(), Some(Statement::Break | Statement::Continue | Statement::Return)) {
            self.line(otherwise);
        }
    }

    fn assign(&mut self, word: usize, value: &str) {
        let pointer = self.variable("%words", "private_u32", word);
        self.line(&format!("OpStore {pointer} {value}"));
    }

    fn variable(&mut self, array: &str, ty: &str, index: usize) -> Id {
        let index = self.constant(32, index as u32);
        self.op("AccessChain", ty, &[array, &index])
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Assign(word, expr) => {
                let value = self.expr(expr);
                self.assign(*word, &value);
            }
            Statement::AssignFlag(flag, condition) => {
                let (truth, pointer) = (self.condition(condition), self.variable("%flags", "private_bool", *flag));
                self.line(&format!("OpStore {pointer} {truth}"));
            }
            Statement::Store(place, expr) => {
                let (element, value) = (self.element(place), self.expr(expr));
                self.store(place.memory, &element, &value);
            }
            Statement::If(condition, then, otherwise) => {
                let (truth, [first, second, merge]) = (self.condition(condition), [(); 3].map(|()| self.id()));
                self.line(&format!("OpSelectionMerge {merge} None\nOpBranchConditional {truth} {first} {second}"));
                for (label, arm) in [(first, then), (second, otherwise)] {
                    self.label(&label);
                    self.body(arm, &format!("OpBranch {merge}"));
                }
                self.label(&merge);
            }
            Statement::Loop { count, word, unroll, body } => self.counted_loop(count, *word, *unroll, body),
            Statement::Switch(selector, cases) => self.switch(selector, cases),
            Statement::Break => self.line(&format!("OpBranch {}", self.break_targets.last().unwrap())),
            Statement::Continue => self.line(&format!("OpBranch {}", self.continue_targets.last().unwrap())),
            Statement::Return => self.line("OpReturn"),
            Statement::Call(function) => _ = self.op("FunctionCall", "void", &[&format!("%function{function}")]),
        }
    }

    fn counted_loop(&mut self, count: &Expr, word: usize, unroll: bool, body: &[Statement]) {
        let count = self.expr(count);
        let (count, [zero, one]) = (self.with_constant("BitwiseAnd", &count, 7), [0, 1].map(|n| self.constant(32, n)));
        let [before, header, inside, latch, merge, next] = [(); 6].map(|()| self.id());
        self.line(&format!("OpBranch {before}\n{before} = OpLabel\nOpBranch {header}\n{header} = OpLabel"));
        let counter = self.op("Phi", "u32", &[&zero, &before, &next, &latch]);
        let stays = self.op("ULessThan", "bool", &[&counter, &count]);
        self.line(&format!("OpLoopMerge {merge} {latch} {}", if unroll { "Unroll" } else { "None" }));
        self.line(&format!("OpBranchConditional {stays} {inside} {merge}\n{inside} = OpLabel"));
        self.assign(word, &counter);
        self.break_targets.push(merge.clone());
        self.continue_targets.push(latch.clone());
        self.body(body, &format!("OpBranch {latch}"));
        self.break_targets.pop();
        self.continue_targets.pop();
        self.line(&format!("{latch} = OpLabel\n{next} = OpIAdd %u32 {counter} {one}\nOpBranch {header}"));
        self.label(&merge);
    }

    fn switch(&mut self, selector: &Expr, cases: &[Case]) {
        let selector = self.expr(selector);
        let selector = self.with_constant("BitwiseAnd", &selector, 3);
        let labels: Vec<Id> = (0..=cases.len()).map(|_| self.id()).collect();
        let (default, merge) = (&labels[cases.len() - 1], &labels[cases.len()]);
        let targets: String = (0..cases.len()).map(|index| format!(" {index} {}", labels[index])).collect();
        self.line(&format!("OpSelectionMerge {merge} None\nOpSwitch {selector} {default}{targets}"));
        self.break_targets.push(merge.clone());
        for (index, case) in cases.iter().enumerate() {
            self.label(&labels[index]);
            self.body(&case.body, &format!("OpBranch {}", if case.falls_through { &labels[index + 1] } else { merge }));
        }
        self.break_targets.pop();
        self.label(merge);
    }

    fn element(&mut self, place: &Place) -> Id {
        let index = self.expr(&place.index);
        let masked = self.with_constant("BitwiseAnd", &index, place.mask);
        self.with_constant("IAdd", &masked, place.offset)
    }

    /// A pointer to an element, and that element's bits.
    fn pointer(&mut self, memory: Memory, element: &str) -> (Id, u32) {
        let zero = self.constant(32, 0);
        let in_own_part = |writer: &mut Self, owner: &str, size: u32| {
            let start = writer.with_constant("IMul", owner, size);
            writer.op("IAdd", "u32", &[&start, element])
        };
        match memory {
            Memory::Array(index) => (self.op("AccessChain", "private_u32", &[&format!("%array{index}"), element]), 32),
            Memory::Shared => {
                let lane = self.expr(&Expr::LocalIndex);
                let element = in_own_part(self, &lane, OWN_WORDS);
                (self.op("AccessChain", "shared_u32", &["%shared", &element]), 32)
            }
            Memory::Input(bits) => {
                (self.op("AccessChain", &format!("buffer_u{bits}"), &[&format!("%input{bits}"), &zero, element]), bits)
            }
            Memory::Output(bits) => {
                let (group, lane) = (self.expr(&Expr::WorkgroupId), self.expr(&Expr::LocalIndex));
                let first = self.with_constant("IMul", &group, INVOCATIONS);
                let owner = self.op("IAdd", "u32", &[&first, &lane]);
                let element = in_own_part(self, &owner, OUTPUT_WORDS * 32 / bits);
                (
                    self.op("AccessChain", &format!("buffer_u{bits}"), &[&format!("%output{bits}"), &zero, &element]),
                    bits,
                )
            }
        }
    }

    fn convert(&mut self, name: &str, value: &str, from: u32, to: u32) -> Id {
        if from == to { value.to_owned() } else { self.op(name, &format!("u{to}"), &[value]) }
    }

    fn load(&mut self, memory: Memory, element: &str) -> Id {
        let (pointer, bits) = self.pointer(memory, element);
        let value = self.op("Load", &format!("u{bits}"), &[&pointer]);
        self.convert("UConvert", &value, bits, 32)
    }

    fn store(&mut self, memory: Memory, element: &str, value: &str) {
        let (pointer, bits) = self.pointer(memory, element);
        let value = self.convert("UConvert", value, 32, bits);
        self.line(&format!("OpStore {pointer} {value}"));
    }

    fn condition(&mut self, condition: &Condition) -> Id {
        let (name, operands) = match condition {
            Condition::Flag(flag) => ("Load", vec![self.variable("%flags", "private_bool", *flag)]),
            Condition::Compare(comparison, operands) => {
                let names = ["IEqual", "INotEqual", "ULessThan", "UGreaterThanEqual", "SLessThan", "SGreaterThan"];
                (names[*comparison as usize], operands.iter().map(|operand| self.expr(operand)).collect())
            }
            Condition::Not(inner) => ("LogicalNot", vec![self.condition(inner)]),
            Condition::And(both) => ("LogicalAnd", both.iter().map(|inner| self.condition(inner)).collect()),
            Condition::Or(both) => ("LogicalOr", both.iter().map(|inner| self.condition(inner)).collect()),
            Condition::Any(inner) => ("GroupNonUniformAny", vec![self.constant(32, SUBGROUP), self.condition(inner)]),
        };
        self.op(name, "bool", &[&operands.join(" ")])
    }

    fn expr(&mut self, expr: &Expr) -> Id {
        let (name, operands) = match expr {
            Expr::Constant(value) => return self.constant(32, *value),
            Expr::Word(word) => ("Load", vec![self.variable("%words", "private_u32", *word)]),
            Expr::Push(word) => {
                let [zero, word] = [0, *word].map(|index| self.constant(32, index));
                ("Load", vec![self.op("AccessChain", "push_u32", &["%push", &zero, &word])])
            }
            Expr::LocalIndex => ("Load", vec!["%local_index".into()]),
            Expr::WorkgroupId => ("Load", vec![self.variable("%group_id", "input_u32", 0)]),
            Expr::Int { op, bits, signed, operands } => {
                let operands = operands.each_ref().map(|operand| self.expr(operand));
                return self.int(*op, *bits, *signed, operands);
            }
            Expr::Float { op, bits, operands } => {
                let operands = operands.each_ref().map(|operand| self.expr(operand));
                return self.float(*op, *bits, operands);
            }
            Expr::Field { signed, offset, count, of } => {
                let name = if *signed { "BitFieldSExtract" } else { "BitFieldUExtract" };
                (name, vec![self.expr(of), self.constant(32, *offset), self.constant(32, *count)])
            }
            Expr::BitCount(of) => ("BitCount", vec![self.expr(of)]),
            Expr::Select(parts) => ("Select", vec![self.condition(&parts.0), self.expr(&parts.1), self.expr(&parts.2)]),
            Expr::Load(place) => {
                let element = self.element(place);
                return self.load(place.memory, &element);
            }
            Expr::Subgroup(op, of) => {
                let value = self.expr(of);
                return self.subgroup(*op, &value);
            }
        };
        self.op(name, "u32", &[&operands.join(" ")])
    }

    fn xor_of_components(&mut self, vector: &str, shift: u32) -> Id {
        let [first, second] = ["0", "1"].map(|index| self.op("CompositeExtract", "u32", &[vector, index]));
        let moved = self.with_constant("ShiftLeftLogical", &second, shift);
        self.op("BitwiseXor", "u32", &[&first, &moved])
    }

    fn int(&mut self, op: IntOp, bits: u32, signed: bool, [a, b]: [Id; 2]) -> Id {
        let ty = &format!("u{bits}");
        let [a, b] = if bits == 64 {
            let byte = self.with_constant("BitwiseAnd", &a, 0xff);
            [[&*a, &b], [&b, &byte]].map(|halves| {
                let vector = self.op("CompositeConstruct", "u32x2", &halves);
                self.op("Bitcast", ty, &[&vector])
            })
        } else {
            [a, b].map(|operand| self.convert("UConvert", &operand, 32, bits))
        };
        let [one, top] = [1, bits - 1].map(|value| self.constant(bits, value));
        let a = if let IntOp::RemS = op { self.op("ShiftRightLogical", ty, &[&a, &one]) } else { a };
        let b = match op {
            IntOp::Shl | IntOp::ShrU | IntOp::ShrS => self.op("BitwiseAnd", ty, &[&b, &top]),
            IntOp::DivU | IntOp::DivS | IntOp::RemU | IntOp::RemS => {
                let halved = self.op("ShiftRightLogical", ty, &[&b, &one]);
                self.op("ExtInst", ty, &["%glsl UMax", &halved, &one])
            }
            _ => b,
        };
        let result = match op {
            IntOp::MinU => self.op("ExtInst", ty, &["%glsl UMin", &a, &b]),
            IntOp::MaxS => self.op("ExtInst", ty, &["%glsl SMax", &a, &b]),
            _ => {
                let names = "IAdd ISub IMul BitwiseAnd BitwiseOr BitwiseXor ShiftLeftLogical ShiftRightLogical \
                             ShiftRightArithmetic UDiv SDiv UMod SRem";
                self.op(names.split(' ').nth(op as usize).unwrap(), ty, &[&a, &b])
            }
        };
        if bits < 64 {
            return self.convert(if signed { "SConvert" } else { "UConvert" }, &result, bits, 32);
        }
        let halves = self.op("Bitcast", "u32x2", &[&result]);
        self.xor_of_components(&halves, 0)
    }

    fn float(&mut self, op: FloatOp, bits: u32, operands: [Id; 3]) -> Id {
        let ty = &format!("f{bits}x2");
        let [a, b, c] = operands.map(|operand| self.with_constant("BitwiseAnd", &operand, 31));
        let [zero, one] = [0, 1].map(|value| self.constant(32, value));
        let [a, b, c, zero, one] = [[&*a, &b], [&b, &c], [&c, &a], [&zero, &zero], [&one, &one]].map(|components| {
            let vector = self.op("CompositeConstruct", "u32x2", &components);
            self.op("ConvertUToF", ty, &[&vector])
        });
        let (last, inner) = match op {
            FloatOp::MulAdd => ("FSub", self.op("FMul", ty, &[&a, &b])),
            FloatOp::NegatedMinimum => {
                let minimum = self.op("ExtInst", ty, &["%glsl FMin", &a, &b]);
                ("FAdd", self.op("FNegate", ty, &[&minimum]))
            }
            FloatOp::AbsDifference => {
                let difference = self.op("FSub", ty, &[&a, &b]);
                ("FMul", self.op("ExtInst", ty, &["%glsl FAbs", &difference]))
            }
            FloatOp::Clamp => {
                let difference = self.op("FSub", ty, &[&a, &b]);
                ("FMul", self.op("ExtInst", ty, &["%glsl FClamp", &difference, &zero, &one]))
            }
        };
        let result = self.op(last, ty, &[&inner, &c]);
        let whole = self.op("ConvertFToS", "u32x2", &[&result]);
        self.xor_of_components(&whole, 12)
    }

    fn subgroup(&mut self, op: SubgroupOp, value: &str) -> Id {
        let [scope, zero, four] = [SUBGROUP, 0, 4].map(|value| self.constant(32, value));
        match op {
            SubgroupOp::First => self.op("GroupNonUniformBroadcastFirst", "u32", &[&scope, value]),
            SubgroupOp::Sum => self.op("GroupNonUniformIAdd", "u32", &[&scope, "Reduce", value]),
            SubgroupOp::ExclusiveSum => self.op("GroupNonUniformIAdd", "u32", &[&scope, "ExclusiveScan", value]),
            SubgroupOp::InclusiveMax => self.op("GroupNonUniformUMax", "u32", &[&scope, "InclusiveScan", value]),
            SubgroupOp::ClusteredXor => {
                self.op("GroupNonUniformBitwiseXor", "u32", &[&scope, "ClusteredReduce", value, &four])
            }
            SubgroupOp::Ballot => {
                let bit = self.with_constant("BitwiseAnd", value, 1);
                let odd = self.op("INotEqual", "bool", &[&bit, &zero]);
                let ballot = self.op("GroupNonUniformBallot", "u32x4", &[&scope, &odd]);
                self.xor_of_components(&ballot, 0)
            }
        }
    }
}
