//! `OCHRE_DEBUG=hang`: each command waits for the one before, then writes its number where the host can read it.
//! After a loss, that number is the command that was running.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ash::vk::{self, PipelineBindPoint as Point};
use ochre_compiler::settings;
use ochre_winsys::Block;
use parking_lot::Mutex;

use super::names::Name;
use crate::Result;
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::flush::Flush;
use crate::device::Device;
use crate::object::Header;
use crate::pipeline::Pipeline;

/// In place of a command's number, while the command buffer is not running.
const IDLE: u32 = 0;

/// The commands that run a pipeline, by the start of their names.
const BIND_POINTS: [(&str, Point); 4] = [
    ("vkCmdDispatchGraph", Point::EXECUTION_GRAPH_AMDX),
    ("vkCmdDispatch", Point::COMPUTE),
    ("vkCmdDraw", Point::GRAPHICS),
    ("vkCmdTraceRays", Point::RAY_TRACING_KHR),
];

/// What recording needs.
pub struct Trail {
    steps: Arc<Steps>,
    /// For each of [`BIND_POINTS`].
    bound: [Option<&'static Pipeline>; BIND_POINTS.len()],
    /// The open regions, outermost first.
    regions: Vec<Option<Name>>,
    /// The latest label that was inserted, until a region begins or ends.
    inserted: Option<Name>,
}

/// What the account of a loss needs.
pub struct Steps {
    running: Block,
    /// They are numbered from one.
    list: Mutex<Vec<Step>>,
}

#[derive(Clone)]
pub struct Step {
    pub number: u32,
    pub description: String,
    /// Alive only while the step can run.
    pub pipeline: Option<&'static Pipeline>,
}

impl Steps {
    /// The step that has started and not finished, and the one before it.
    pub fn unfinished(&self) -> Option<(Step, Option<Step>)> {
        let index = (self.running.span().word(0).load(Ordering::SeqCst) as usize).checked_sub(1)?;
        let list = self.list.lock();
        Some((list.get(index)?.clone(), list[..index].last().cloned()))
    }
}

impl Trail {
    pub fn if_asked(device: &Device) -> Result<Option<Box<Self>>> {
        if !settings().hang {
            return Ok(None);
        }
        let steps = Arc::new(Steps { running: device.heaps.watched.upload(&[IDLE])?, list: Mutex::default() });
        let mut trails = device.evidence.trails.lock();
        trails.retain(|other| other.strong_count() > 0);
        trails.push(Arc::downgrade(&steps));
        Ok(Some(Box::new(Self { steps, bound: [None; _], regions: Vec::new(), inserted: None })))
    }

    #[cold]
    pub fn bind(&mut self, point: Point, pipeline: &'static Pipeline) {
        if let Some(index) = BIND_POINTS.iter().position(|&(_, own)| own == point) {
            self.bound[index] = Some(pipeline);
        }
    }

    /// Returns the step's number.
    fn add(&self, command: &str, buffer: Option<Name>) -> u32 {
        let mut list = self.steps.list.lock();
        let number = list.len() as u32 + 1;
        let pipeline = BIND_POINTS.iter().position(|(start, _)| command.starts_with(start)).and_then(|i| self.bound[i]);
        let buffer = buffer.map_or("a command buffer".to_owned(), |name| format!("command buffer {name}"));
        let mut description = format!("{command}, action {number} of {buffer}");
        // SAFETY: it was bound by its handle.
        if let Some(name) = pipeline.and_then(|pipeline| unsafe { Header::before(pipeline) }.name()) {
            let _ = write!(description, ", with pipeline {name}");
        }
        for (depth, label) in self.regions.iter().chain([&self.inserted]).flatten().enumerate() {
            let _ = write!(description, "{} {label}", if depth == 0 { ", under" } else { " >" });
        }
        list.push(Step { number, description, pipeline });
        number
    }
}

impl CommandBuffer {
    /// Comes before each action.
    #[cold]
    pub fn mark_trail(&mut self, command: &str, name: Option<Name>) {
        if let Some(number) = self.trail.as_ref().map(|trail| trail.add(command, name)) {
            self.note_running(number);
        }
    }

    pub fn end_trail(&mut self) {
        self.note_running(IDLE);
    }

    fn note_running(&mut self, number: u32) {
        let Some(address) = self.trail.as_ref().map(|trail| trail.steps.running.address()) else { return };
        self.pending |= Flush::after(vk::PipelineStageFlags2::ALL_COMMANDS);
        self.flush();
        self.stream.write_word(address, number);
    }
}

/// `vkCmdBeginDebugUtilsLabelEXT`
pub fn begin_label(cmd: &mut CommandBuffer, label: In<vk::DebugUtilsLabelEXT>) {
    if let Some(trail) = &mut cmd.trail {
        trail.regions.push(Name::new(label.label_name()));
        trail.inserted = None;
    }
}

/// `vkCmdInsertDebugUtilsLabelEXT`
pub fn insert_label(cmd: &mut CommandBuffer, label: In<vk::DebugUtilsLabelEXT>) {
    if let Some(trail) = &mut cmd.trail {
        trail.inserted = Name::new(label.label_name());
    }
}

/// `vkCmdEndDebugUtilsLabelEXT`. The region may have begun in another command buffer.
pub fn end_label(cmd: &mut CommandBuffer) {
    if let Some(trail) = &mut cmd.trail {
        trail.regions.pop();
        trail.inserted = None;
    }
}
