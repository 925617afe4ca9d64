//! Which command each packet of a command buffer belongs to.
//!
//! Recording only adds to a log, beside the packets; what the log means is worked out after a loss. The simulator
//! tells which packet was running, so there the log is always kept. A real GPU does not tell. So with
//! `OCHRE_DEBUG=hang`, each action waits for the one before, then writes its number where the host can read it.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ash::vk::{self, PipelineBindPoint as Point};
use ochre_compiler::settings;
use ochre_winsys::Block;

use super::names::{Name, Names};
use super::registry::Registered;
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::flush::Flush;
use crate::command::stream::Stream;
use crate::device::Device;
use crate::object::Header;
use crate::pipeline::Pipeline;
use crate::{Result, fallible};

/// In place of an action's number, while the command buffer is not running.
const IDLE: u32 = 0;

/// The commands that run a pipeline, by the start of their names.
const BIND_POINTS: [(&str, Point); 4] = [
    ("vkCmdDispatchGraph", Point::EXECUTION_GRAPH_AMDX),
    ("vkCmdDispatch", Point::COMPUTE),
    ("vkCmdDraw", Point::GRAPHICS),
    ("vkCmdTraceRays", Point::RAY_TRACING_KHR),
];

/// A [`Stream::position`] in a command buffer's own stream, and one in its gang's.
type Positions = [usize; 2];

enum Event {
    Action(&'static str, Positions),
    /// The action before this has a copy of a secondary command buffer's packets here.
    Copy(Arc<Recording>, Positions),
    Bind(Point, vk::Pipeline),
    BeginLabel(Option<Name>),
    InsertLabel(Option<Name>),
    EndLabel,
}

/// A recording that is under way.
pub struct Trail {
    events: Vec<Event>,
    actions: u32,
    /// With `OCHRE_DEBUG=hang`, the word that holds the running action's number.
    running: Option<Block>,
}

/// A recording that has ended.
pub struct Recording {
    buffer: vk::CommandBuffer,
    trail: Trail,
    /// For each stream, the addresses of its packets, in order.
    packets: [Vec<Range<u64>>; 2],
}

pub type Kept = Registered<Recording>;

pub struct Action {
    /// From one.
    pub number: u32,
    pub description: String,
    /// Alive only while the action can run.
    pub pipeline: Option<vk::Pipeline>,
}

impl Trail {
    pub fn if_useful(device: &Device) -> Result<Option<Box<Self>>> {
        let running = settings().hang.then(|| device.heaps.watched.upload(&[IDLE])).transpose()?;
        let is_useful = running.is_some() || device.gpu.info.simulated;
        Ok(is_useful.then(|| Box::new(Self { events: Vec::new(), actions: 0, running })))
    }
}

impl Recording {
    /// The action that recorded the packet at `address`, if the packet is in this command buffer.
    pub fn action_at(&self, address: u64, names: &Names) -> Option<Action> {
        self.packets.iter().enumerate().find_map(|(stream, pieces)| {
            let index = pieces.iter().position(|piece| piece.contains(&address))?;
            let position = bytes(&pieces[..index]) + (address - pieces[index].start) as usize;
            self.action_in(stream, position, names)
        })
    }

    fn action_in(&self, stream: usize, position: usize, names: &Names) -> Option<Action> {
        let (mut number, mut copied) = (0, None);
        for event in &self.trail.events {
            match event {
                Event::Action(_, starts) if starts[stream] <= position => (number, copied) = (number + 1, None),
                Event::Copy(secondary, starts) if starts[stream] <= position => {
                    copied = Some((secondary, position - starts[stream]));
                }
                _ => {}
            }
        }
        let own = self.action(number, names)?;
        Some(match copied.and_then(|(secondary, position)| secondary.action_in(stream, position, names)) {
            Some(inner) => {
                Action { description: format!("{}, within {}", inner.description, own.description), ..inner }
            }
            None => own,
        })
    }

    /// With `OCHRE_DEBUG=hang`, the action that has started and not finished, and the one before it.
    pub fn unfinished(&self, names: &Names) -> Option<(Action, Option<Action>)> {
        let number = self.trail.running.as_ref()?.span().word(0).load(Ordering::SeqCst);
        Some((self.action(number, names)?, self.action(number - 1, names)))
    }

    fn action(&self, number: u32, names: &Names) -> Option<Action> {
        let events = &self.trail.events;
        let mut commands = events.iter().enumerate().filter_map(|(index, event)| match event {
            Event::Action(command, _) => Some((&events[..index], *command)),
            _ => None,
        });
        let (before, command) = commands.nth(number.checked_sub(1)? as usize)?;
        let used = BIND_POINTS.iter().find(|(start, _)| command.starts_with(start)).map(|&(_, point)| point);
        let pipeline = before.iter().rev().find_map(|event| match *event {
            Event::Bind(point, pipeline) if Some(point) == used => Some(pipeline),
            _ => None,
        });

        let buffer = names.of(self.buffer).map_or("a command buffer".into(), |name| format!("command buffer {name}"));
        let mut description = format!("{command}, action {number} of {buffer}");
        if let Some(name) = pipeline.and_then(|pipeline| names.of(pipeline)) {
            let _ = write!(description, ", with pipeline {name}");
        }
        for (depth, label) in labels(before).enumerate() {
            let _ = write!(description, "{} {label}", if depth == 0 { ", under" } else { " >" });
        }
        Some(Action { number, description, pipeline })
    }
}

fn bytes(pieces: &[Range<u64>]) -> usize {
    pieces.iter().map(|piece| (piece.end - piece.start) as usize).sum()
}

/// The regions that `events` leave open, outermost first, and then the label that was last inserted in the innermost.
fn labels(events: &[Event]) -> impl Iterator<Item = &Name> {
    let (mut open, mut inserted) = (Vec::new(), None);
    for event in events {
        match event {
            Event::BeginLabel(name) => open.push(name.as_ref()),
            // The region may have begun in another command buffer.
            Event::EndLabel => _ = open.pop(),
            Event::InsertLabel(name) => inserted = name.as_ref(),
            _ => {}
        }
        inserted.take_if(|_| matches!(event, Event::BeginLabel(_) | Event::EndLabel));
    }
    open.into_iter().chain([inserted]).flatten()
}

impl CommandBuffer {
    fn streams(&self) -> [&Stream; 2] {
        [&self.stream, &self.gang.stream]
    }

    fn log(&mut self, event: impl FnOnce(Positions) -> Option<Event>) {
        if self.trail.is_some()
            && let (Some(event), Some(trail)) = (event(self.streams().map(Stream::position)), &mut self.trail)
        {
            fallible::push(&mut trail.events, event).unwrap_or_else(|error| self.stream.fail(error));
        }
    }

    /// Comes before each action.
    #[cold]
    pub fn mark_trail(&mut self, command: &'static str) {
        self.log(|starts| Some(Event::Action(command, starts)));
        if let Some(trail) = &mut self.trail {
            trail.actions += 1;
            let number = trail.actions;
            self.note_running(number);
        }
    }

    #[cold]
    pub fn mark_binding(&mut self, point: Point, pipeline: &Pipeline) {
        // SAFETY: it was bound by its handle.
        self.log(|_| Some(Event::Bind(point, unsafe { Header::before(pipeline) }.handle())));
    }

    /// Comes just before a secondary command buffer's packets are copied into this one.
    pub fn mark_copy(&mut self, secondary: &Self) {
        self.log(|starts| secondary.recording.as_ref().map(|kept| Event::Copy(kept.value.clone(), starts)));
    }

    /// Comes before the packets that end the command buffer.
    pub fn end_trail(&mut self) {
        self.log(|starts| Some(Event::Action("vkEndCommandBuffer", starts)));
        self.note_running(IDLE);
    }

    /// Comes once the streams are finished.
    pub fn keep_trail(&mut self) {
        let Some(trail) = self.trail.take() else { return };
        // SAFETY: it was recorded by its handle.
        let buffer = unsafe { Header::before(self) }.handle();
        let packets = self.streams().map(|stream| stream.addresses().collect());
        self.recording = Some(self.device.evidence.recordings.add(Recording { buffer, trail: *trail, packets }));
    }

    fn note_running(&mut self, number: u32) {
        let Some(address) = self.trail.as_ref().and_then(|trail| Some(trail.running.as_ref()?.address())) else {
            return;
        };
        self.pending |= Flush::after(vk::PipelineStageFlags2::ALL_COMMANDS);
        self.flush();
        self.stream.write_word(address, number);
    }
}

/// `vkCmdBeginDebugUtilsLabelEXT`
pub fn begin_label(cmd: &mut CommandBuffer, label: In<vk::DebugUtilsLabelEXT>) {
    cmd.log(|_| Some(Event::BeginLabel(Name::new(label.label_name()))));
}

/// `vkCmdInsertDebugUtilsLabelEXT`
pub fn insert_label(cmd: &mut CommandBuffer, label: In<vk::DebugUtilsLabelEXT>) {
    cmd.log(|_| Some(Event::InsertLabel(Name::new(label.label_name()))));
}

/// `vkCmdEndDebugUtilsLabelEXT`
pub fn end_label(cmd: &mut CommandBuffer) {
    cmd.log(|_| Some(Event::EndLabel));
}
