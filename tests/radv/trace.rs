//! Reads what `OCHRE_SIM=trace,stats` prints: each packet, and the registers that each draw and dispatch finds.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Values by the field's name. Those that are zero are absent.
pub type Fields<'a> = Rc<BTreeMap<&'a str, String>>;
/// By the name of a register, with its index. A launch's packet is here too, as `DRAW` or `DISPATCH`.
pub type State<'a> = BTreeMap<&'a str, Fields<'a>>;

pub fn fields(text: &str) -> Fields<'_> {
    let mut fields = BTreeMap::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('=') {
        let name = before.rsplit([' ', '(']).next().unwrap_or(before);
        let end = if after.starts_with('[') { after.find(']').map(|end| end + 1) } else { after.find([' ', '(', ')']) };
        let value;
        (value, rest) = after.split_at(end.unwrap_or(after.len()));
        // The fields of a nested structure follow as if they were the outer one's.
        if !value.is_empty() {
            fields.insert(name, value.replace(", ", ","));
        }
    }
    fields.into()
}

pub struct Launch<'a> {
    /// What the same command has in common under any driver.
    pub identity: String,
    pub state: State<'a>,
}

#[derive(Default)]
pub struct Trace<'a> {
    /// By the test that made them.
    pub launches: BTreeMap<&'a str, Vec<Launch<'a>>>,
    /// Each packet and each write to a register, without its index.
    pub seen: BTreeSet<(&'a str, Fields<'a>)>,
    /// The packets that a ring runs before it first launches or moves anything, other than those that set registers.
    pub openings: BTreeSet<(&'a str, Fields<'a>)>,
}

#[derive(Default)]
struct Ring<'a> {
    registers: State<'a>,
    has_worked: bool,
}

pub fn without_index(register: &str) -> &str {
    register.split('[').next().unwrap_or(register)
}

impl<'a> Trace<'a> {
    pub fn read(log: &'a str) -> Self {
        let (mut trace, mut rings) = (Self::default(), BTreeMap::<_, Ring>::new());
        let (mut test, mut ring) = ("", "");
        for line in log.lines() {
            if let Some(started) = line.strip_prefix("test ") {
                test = started.split(' ').next().unwrap_or(started);
            }
            if let Some((register, value)) = line.strip_prefix("    ").and_then(|write| write.split_once(" <- ")) {
                trace.seen.insert((without_index(register), fields(value)));
                rings.entry(ring).or_default().registers.insert(register, fields(value));
            } else if let Some((_, message)) = line.split_once("ochre-sim: ") {
                if let Some((place, packet)) = message.split_once(": ")
                    && let Some((name, _)) = place.split_once(", 0x")
                {
                    ring = name;
                    trace.add_packet(test, rings.entry(ring).or_default(), packet);
                } else if let Some((finished, _)) = message.split_once(" ran ") {
                    rings.remove(finished);
                }
            }
        }
        trace
    }

    fn add_packet(&mut self, test: &'a str, ring: &mut Ring<'a>, packet: &'a str) {
        let (opcode, body) = packet.split_once(' ').unwrap_or((packet, ""));
        let body = fields(body);
        self.seen.insert((opcode, body.clone()));
        let is_launch = opcode.starts_with("DRAW") || opcode.starts_with("DISPATCH") && !opcode.ends_with("INIT");
        ring.has_worked |= is_launch || opcode.contains("DATA") || opcode == "NUM_INSTANCES";
        if is_launch {
            self.launches.entry(test).or_default().extend(Launch::new(opcode, body, &ring.registers));
        } else if !ring.has_worked && !opcode.contains("_REG") {
            self.openings.insert((opcode, body));
        }
    }
}

impl<'a> Launch<'a> {
    /// `None` for a rectangle, which only a driver can draw.
    fn new(opcode: &str, body: Fields<'a>, registers: &State<'a>) -> Option<Self> {
        let field = |register, name| registers.get(register).and_then(|it| it.get(name)).map_or("", String::as_str);
        let is_compute = opcode.starts_with("DISPATCH") && (!opcode.contains("MESH") || opcode.ends_with("ACE"));
        if !is_compute && field("VGT_PRIMITIVE_TYPE", "topology") == "RECTANGLE_LIST" {
            return None;
        }
        let mut identity = if opcode.contains("INDIRECT") {
            opcode.replace("_MULTI", "")
        } else {
            format!("{opcode} {:?}", body.get("count").or(body.get("groups")))
        };
        if is_compute {
            identity += &["COMPUTE_NUM_THREAD[0]", "COMPUTE_NUM_THREAD[1]"].map(|it| field(it, "full")).concat();
        }
        let is_used = |name: &str| (name.starts_with("COMPUTE_") || name.starts_with("TA_CS_")) == is_compute;
        let mut state = State::from_iter(registers.clone().into_iter().filter(|(name, _)| is_used(name)));
        state.insert(if is_compute { "DISPATCH" } else { "DRAW" }, body);
        Some(Self { identity, state })
    }
}
