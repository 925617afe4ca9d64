//! Gives the arguments of every kind of dispatch the form that `vkCmdDispatchGraphIndirectCountAMDX` has.

use ash::vk;
use ochre_nodes::Graph;
use ochre_nodes::abi::{Input, Inputs, flags};

use crate::boundary::{self, In};
use crate::command::CommandBuffer;
use crate::{Error, Result};

fn upload_list(cmd: &mut CommandBuffer, count: u32, address: u64, stride: u64) -> u64 {
    cmd.upload(&[Inputs { count, unused: 0, address, stride }])
}

/// For arguments in device memory.
pub fn refer(cmd: &mut CommandBuffer, list: In<vk::DispatchGraphCountInfoAMDX>) -> u64 {
    // SAFETY: both members of the union are plain numbers.
    upload_list(cmd, list.count, unsafe { list.infos.device_address }, list.stride)
}

/// For arguments in host memory, which are copied with their payloads.
pub fn copy(cmd: &mut CommandBuffer, graph: &Graph, list: In<vk::DispatchGraphCountInfoAMDX>) -> Result<u64> {
    let inputs = cmd.allocate(list.count as usize * size_of::<Input>()).ok_or(Error::OUT_OF_DEVICE_MEMORY)?;
    for number in 0..list.count as usize {
        // SAFETY: in a valid input, the host pointer has that many of these, each a stride after the last.
        let info: vk::DispatchGraphInfoAMDX = unsafe {
            list.infos
                .host_address
                .byte_add(number * list.stride as usize)
                .cast::<vk::DispatchGraphInfoAMDX>()
                .read_unaligned()
        };
        let (index, count) = (info.node_index, info.payload_count);
        let queue = graph.queues().get(index as usize);
        let queue =
            queue.ok_or_else(|| Error::UNKNOWN.because(format_args!("the graph has no node of index {index}")))?;
        if queue.flags & flags::ENTRY == 0 {
            let node = graph.node_of(index as usize).0;
            return Err(Error::UNKNOWN.because(format_args!("node {node} is dispatched, but is not an entry")));
        }
        let (bytes, stride) = (queue.payload_bytes as usize, queue.payload_bytes.next_multiple_of(4) as usize);
        let space = cmd.allocate((count as usize * stride).max(1)).ok_or(Error::OUT_OF_DEVICE_MEMORY)?;
        for payload in (0..count as usize).take_while(|_| bytes > 0) {
            // SAFETY: likewise for the payloads, each of which has the size that its node declares.
            let from = unsafe {
                let start = info.payloads.host_address.byte_add(payload * info.payload_stride as usize);
                boundary::slice(start.cast::<u8>(), bytes)
            };
            space.write(payload * stride, from);
        }
        let input = Input { queue: index, count, address: space.address(), stride: stride as u64 };
        inputs.write(number * size_of::<Input>(), &[input]);
    }
    Ok(upload_list(cmd, list.count, inputs.address(), size_of::<Input>() as u64))
}
