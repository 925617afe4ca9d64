//! The lines that follow a node shader's header, and its operations.
//!
//! ```text
//! node index=0 entry launch=dynamic,64,64,1,0,2,4 payload=16,4 recursions=3
//! enqueues "shade" payload=8,4 base=0 end=3 sparse limit=256
//! ```
//!
//! A dynamic launch gives its largest grid, then the grid's offset, axes and bytes for each axis. A payload gives
//! its size and alignment.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use super::spelling::{quoted, unquote};
use crate::names::Named;
use crate::node::{GridField, Launch, NodeInfo, NodeOp, Output, Payload};

const SEPARATORS: &str = " ,=";

impl Display for NodeOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Allocate(output, scope) => write!(f, "allocate_payloads {output} {}", scope.name()),
            Self::Enqueue => f.write_str("enqueue"),
            Self::IsValid(output) => write!(f, "is_node_valid {output}"),
            Self::InputCount => f.write_str("input_count"),
            Self::Recursions => f.write_str("recursions"),
            Self::FinishWriting => f.write_str("finish_writing"),
        }
    }
}

fn flag(is_set: bool, text: &str) -> &str {
    if is_set { text } else { "" }
}

impl Display for Payload {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "payload={},{}{}", self.bytes, self.align, flag(self.tracks_writers, ",tracked"))
    }
}

impl Display for NodeInfo {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "node index={}{} launch=", self.index, flag(self.is_entry, " entry"))?;
        match self.launch {
            Launch::Static([x, y, z]) => write!(f, "static,{x},{y},{z}"),
            Launch::Dynamic([x, y, z], GridField { offset, axes, bytes_per_axis }) => {
                write!(f, "dynamic,{x},{y},{z},{offset},{axes},{bytes_per_axis}")
            }
            Launch::Coalescing(count) => write!(f, "coalescing,{count}"),
            Launch::Threads(count) => write!(f, "threads,{count}"),
        }?;
        write!(f, " {} recursions={}", self.input, self.recursions)?;
        self.shares.iter().try_for_each(|(name, index)| write!(f, " shares={},{index}", quoted(name, SEPARATORS)))?;
        self.outputs.iter().try_for_each(|output| {
            write!(f, "\nenqueues {} {} base={}", quoted(&output.name, SEPARATORS), output.payload, output.base)?;
            output.end.iter().try_for_each(|end| write!(f, " end={end}"))?;
            output.only.iter().try_for_each(|only| write!(f, " only={only}"))?;
            write!(f, "{} limit={}", flag(output.is_sparse, " sparse"), output.limit)?;
            output.burst.iter().try_for_each(|burst| write!(f, " burst={burst}"))
        })
    }
}

fn numbers(text: &str) -> Option<Vec<u32>> {
    text.split(',').map(|number| number.parse().ok()).collect()
}

fn payload(text: &str) -> Option<Payload> {
    let [bytes, align] = numbers(text.trim_end_matches(",tracked"))?.try_into().ok()?;
    Some(Payload { bytes, align, tracks_writers: text.ends_with(",tracked") })
}

fn launch(text: &str) -> Option<Launch> {
    let (kind, rest) = text.split_once(',')?;
    Some(match (kind, &*numbers(rest)?) {
        ("static", &[x, y, z]) => Launch::Static([x, y, z]),
        ("dynamic", &[x, y, z, offset, axes, bytes_per_axis]) => {
            Launch::Dynamic([x, y, z], GridField { offset, axes, bytes_per_axis })
        }
        ("coalescing", &[count]) => Launch::Coalescing(count),
        ("threads", &[count]) => Launch::Threads(count),
        _ => return None,
    })
}

impl NodeInfo {
    pub(super) fn is_line(line: &str) -> bool {
        line.starts_with("node ") || line.starts_with("enqueues ")
    }

    /// Takes one word of the text. Those after an `enqueues` describe that output.
    fn read(&mut self, word: &str) -> Option<()> {
        let (key, text) = word.split_once('=').unwrap_or((word, ""));
        match (key, self.outputs.last_mut()) {
            ("enqueues", _) => self.outputs.push(Output::default()),
            ("node", None) => {}
            ("index", None) => self.index = text.parse().ok()?,
            ("entry", None) => self.is_entry = true,
            ("launch", None) => self.launch = launch(text)?,
            ("payload", None) => self.input = payload(text)?,
            ("recursions", None) => self.recursions = text.parse().ok()?,
            ("shares", None) => {
                let (name, index) = text.split_once(',')?;
                self.shares = Some((unquote(name)?, index.parse().ok()?));
            }
            ("payload", Some(output)) => output.payload = payload(text)?,
            ("base", Some(output)) => output.base = text.parse().ok()?,
            ("end", Some(output)) => output.end = Some(text.parse().ok()?),
            ("only", Some(output)) => output.only = Some(text.parse().ok()?),
            ("sparse", Some(output)) => output.is_sparse = true,
            ("limit", Some(output)) => output.limit = text.parse().ok()?,
            ("burst", Some(output)) => output.burst = Some(text.parse().ok()?),
            (name, output) => output?.name = unquote(name)?,
        }
        Some(())
    }
}

impl FromStr for NodeInfo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut node = Self::default();
        text.split_whitespace()
            .try_for_each(|word| node.read(word).ok_or(format!("`{word}` does not describe a node")))?;
        Ok(node)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_node_shader_comes_back_the_same() {
        let text = r#"shader "main" compute wave=64 size=64,1,1
node index=2 entry launch=dynamic,64,64,1,0,2,4 payload=16,4,tracked recursions=3 shares="a%20%3b%25",1
enqueues "shade" payload=8,8 base=1 end=3 only=2 sparse limit=256
%1 = input_count
%2 = allocate_payloads 0 workgroup %1, 1
%3 = extract 0 %2
%4 = load incoming 4 align=4 0, 12
store outgoing 4 align=4 %3, 0, %4
enqueue %3
"#;
        let shader = crate::text::parse(text).unwrap();
        assert_eq!(shader.info.node.as_ref().unwrap().shares, Some(("a ;%".into(), 1)));
        assert_eq!(shader.to_string(), text);
    }
}
