//! Conditional rendering.
//!
//! The application's predicate is read once, into a word that is non-zero if commands are to run. The graphics ring
//! predicates packets on that word. Compute rings cannot, so they jump over each packet instead. Both rings of a gang
//! thus always agree, as they must: half of a task and mesh draw would wait for ever.

use ash::vk;
use ochre_hw::pm4::{self, PREDICATED, Packet, PredicateSource};
use ochre_winsys::Engine;

use super::CommandBuffer;
use super::flush::Flush;
use super::stream::{Stream, word_write};
use crate::boundary::In;

/// The address of the word, while rendering is conditional.
#[derive(Clone, Copy, Default)]
pub struct Condition(Option<u64>);

impl Condition {
    #[inline(always)]
    pub fn emit(self, stream: &mut Stream, packet: impl Packet) {
        match self.0 {
            Some(address) => emit_conditional(stream, address, packet.encode().as_mut()),
            None => stream.packet(packet),
        }
    }
}

#[cold]
fn emit_conditional(stream: &mut Stream, address: u64, packet: &mut [u32]) {
    if stream.engine() == Engine::Compute {
        return unless_zero(stream, address, packet);
    }
    packet[0] |= PREDICATED;
    stream.emit(packet);
}

fn unless_zero(stream: &mut Stream, address: u64, words: &[u32]) {
    stream.emit_with_tail(&pm4::CondExec { address, dwords: words.len() as u32 }.encode(), words);
}

impl CommandBuffer {
    /// Adds a packet that draws or dispatches.
    #[inline(always)]
    pub fn launch_packet(&mut self, packet: impl Packet) {
        self.condition.emit(&mut self.stream, packet);
    }

    #[inline]
    pub fn unconditionally(&mut self, record: impl FnOnce(&mut Self)) {
        let condition = std::mem::take(&mut self.condition);
        record(self);
        self.condition = condition;
    }
}

/// `vkCmdBeginConditionalRenderingEXT`
pub fn begin(cmd: &mut CommandBuffer, info: In<vk::ConditionalRenderingBeginInfoEXT>) {
    let is_inverted = info.flags.contains(vk::ConditionalRenderingFlagsEXT::INVERTED);
    let address = cmd.upload(&[0u32]);
    cmd.flush();
    cmd.stream.write_word(address, is_inverted.into());
    unless_zero(&mut cmd.stream, info.buffer().address(info.offset), &word_write(address, (!is_inverted).into()));
    if cmd.stream.engine() == Engine::Graphics {
        Flush::HOLD_PREFETCH.emit(&mut cmd.stream);
        cmd.stream.packet(pm4::SetPredication { run_if_set: true, source: PredicateSource::BOOL_32, address });
    }
    (cmd.condition, cmd.gang.is_behind) = (Condition(Some(address)), true);
}

/// `vkCmdEndConditionalRenderingEXT`
pub fn end(cmd: &mut CommandBuffer) {
    if cmd.stream.engine() == Engine::Graphics {
        cmd.stream.packet(pm4::SetPredication::default());
    }
    cmd.condition = Condition::default();
}
