//! Branches and loops in a command stream.
//!
//! The command processor can only leave a command buffer by its last packet, and must be told the next one's length.
//! So the stream is cut into blocks that each end in a jump or a branch, and those are written once all lengths are
//! known. AMD's own driver library, PAL, builds its `CmdIf` and `CmdWhile` in this way.

use ochre_hw::Layout;
use ochre_hw::pm4::{CondIndirectBuffer, IndirectBuffer, Packet, WaitFunction};
use ochre_winsys::{Commands, Span};

use crate::command::stream::Stream;

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Clone, Copy)]
pub enum Ending {
    Jump(Label),
    /// Goes to the first label if the word at `address`, a multiple of 8, is less than `bound`.
    Branch {
        address: u64,
        bound: u32,
        to: [Label; 2],
    },
}

pub struct Flow {
    /// By label.
    starts: Vec<Commands>,
    endings: Vec<(Span<'static>, Ending)>,
    open: Label,
}

impl Flow {
    /// What came before in the stream is the first block.
    const BEFORE: Label = Label(0);
    /// Where the stream goes on after [`Flow::finish`].
    pub const AFTER: Label = Label(1);

    pub fn new() -> Self {
        Self { starts: vec![Commands::default(); 2], endings: Vec::new(), open: Self::BEFORE }
    }

    pub fn label(&mut self) -> Label {
        self.starts.push(Commands::default());
        Label(self.starts.len() - 1)
    }

    /// Ends the open block, and opens `next`.
    pub fn end(&mut self, stream: &mut Stream, ending: Ending, next: Label) {
        let body = if let Ending::Jump(_) = ending { IndirectBuffer::DWORDS } else { CondIndirectBuffer::DWORDS };
        if let Some((start, space)) = stream.end_block(1 + body) {
            self.starts[self.open.0] = start;
            self.endings.push((space, ending));
        }
        self.open = next;
    }

    /// [`Flow::AFTER`] must be open. It becomes a jump to the rest of the stream, whose length is not yet known.
    pub fn finish(mut self, stream: &mut Stream) {
        let Some((start, jump)) = stream.end_block(1 + IndirectBuffer::DWORDS) else { return };
        self.starts[Self::AFTER.0] = start;
        stream.resume(self.starts[Self::BEFORE.0], jump);
        for (space, ending) in self.endings {
            match ending {
                Ending::Jump(label) => {
                    let Commands { address, dwords } = self.starts[label.0];
                    space.write(0, &IndirectBuffer { address, dwords, chain: true, valid: true }.encode());
                }
                Ending::Branch { address, bound, to } => {
                    let [passed, failed] = to.map(|label| self.starts[label.0]);
                    let branch = CondIndirectBuffer {
                        mode: CondIndirectBuffer::IF_THEN_ELSE,
                        function: WaitFunction::LESS,
                        address,
                        mask: u32::MAX.into(),
                        reference: bound.into(),
                        then_address: passed.address,
                        then_dwords: passed.dwords,
                        else_address: failed.address,
                        else_dwords: failed.dwords,
                    };
                    space.write(0, &branch.encode());
                }
            }
        }
    }
}
