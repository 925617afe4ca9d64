//! Each mistake that `ochre run --strict` finds, beside a valid twin that it leaves alone.

use anyhow::Result;
use ash::vk::{self, BufferUsageFlags as Usage};
use ochre_client::{Family, Gpu, PipelineInfo};

use super::losses::{Scribbler, USES, assert_lost, name, says, with_source};
use crate::support::{Shader, Uses, in_child};

const CHECKING: [(&str, &str); 1] = [("OCHRE_DEBUG", "guard")];

/// Runs `program` with `twin`, which must pass, and then with `mistake`, which must lose the device.
fn finds<T>(twin: T, mistake: T, program: impl Fn(T) -> Result<()>, parts: &[&str]) -> Result<()> {
    let body = || program(twin).map(|()| assert_lost(program(mistake)));
    in_child(&CHECKING, body, says(parts))
}

/// Buffers of 1000 bytes in one allocation, each 1008 bytes after the last, with their addresses.
struct Heap {
    memory: vk::DeviceMemory,
    buffers: [(vk::Buffer, u64); 2],
}

impl Heap {
    unsafe fn new(gpu: &Gpu) -> Result<Self> {
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default().allocation_size(1 << 16).push_next(&mut flags);
        let memory = unsafe { gpu.device.allocate_memory(&info, None)? };
        let buffer = |offset, label| unsafe {
            let info = vk::BufferCreateInfo::default().size(1000).usage(Usage::SHADER_DEVICE_ADDRESS);
            let buffer = gpu.device.create_buffer(&info, None)?;
            name(gpu, buffer, label)?;
            gpu.device.bind_buffer_memory(buffer, memory, offset)?;
            let address = gpu.device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer));
            anyhow::Ok((buffer, address))
        };
        Ok(Self { memory, buffers: [buffer(0, c"first")?, buffer(1008, c"second")?] })
    }
}

/// Writes a word through a pointer that `aim` chooses.
fn write(aim: unsafe fn(&Gpu, Heap) -> Result<u64>) -> Result<()> {
    let gpu = USES.gpu()?;
    let (scribbler, address) = (Scribbler::new(&gpu)?, unsafe { aim(&gpu, Heap::new(&gpu)?)? });
    gpu.run(Family::Compute, |commands| scribbler.write_to(commands, address))
}

fn finds_pointer(mistake: unsafe fn(&Gpu, Heap) -> Result<u64>, part: &str) -> Result<()> {
    finds(|_, heap| Ok(heap.buffers[0].1 + 996), mistake, write, &[part, "source: test.comp:2: *far = x;"])
}

#[test]
fn a_pointer_into_padding() -> Result<()> {
    finds_pointer(|_, heap| Ok(heap.buffers[0].1 + 1000), r#"0 bytes past the end of buffer "first""#)
}

#[test]
fn a_pointer_into_the_next_buffer() -> Result<()> {
    finds_pointer(|_, heap| Ok(heap.buffers[0].1 + 1500), r#"500 bytes past the end of buffer "first""#)
}

#[test]
fn a_pointer_into_the_previous_buffer() -> Result<()> {
    finds_pointer(|_, heap| Ok(heap.buffers[1].1 - 12), r#"12 bytes before the start of buffer "second""#)
}

#[test]
fn a_pointer_into_a_destroyed_buffer_whose_place_is_taken() -> Result<()> {
    let mistake = |gpu: &Gpu, heap: Heap| unsafe {
        heap.buffers.iter().for_each(|&(buffer, _)| gpu.device.destroy_buffer(buffer, None));
        gpu.device.free_memory(heap.memory, None);
        Heap::new(gpu).map(|_| heap.buffers[0].1)
    };
    finds_pointer(mistake, r#"in buffer "first", which no longer exists"#)
}

#[test]
fn a_pointer_into_freed_memory() -> Result<()> {
    let mistake = |gpu: &Gpu, heap: Heap| unsafe {
        gpu.device.free_memory(heap.memory, None);
        Heap::new(gpu).map(|_| heap.buffers[1].1)
    };
    finds_pointer(mistake, "is not mapped any more: its memory was freed")
}

#[test]
fn a_missing_barrier_names_both_commands() -> Result<()> {
    let write_twice = |has_barrier| {
        let gpu = USES.gpu()?;
        let (writers, target) = ([Scribbler::new(&gpu)?, Scribbler::new(&gpu)?], gpu.buffer(&[0u32; 4])?);
        name(&gpu, target.handle, c"target")?;
        gpu.run(Family::Compute, |commands| {
            writers[0].write_to(commands, target.address + 8);
            if has_barrier {
                commands.barrier();
            }
            writers[1].write_to(commands, target.address + 8);
        })
    };
    let account = r#"memory: byte 8 of buffer "target"
  command: vkCmdDispatch, action 2 of a command buffer
  source: test.comp:2: *far = x;
  earlier command: vkCmdDispatch, action 1 of a command buffer
  earlier source: test.comp:2: *far = x;"#;
    finds(true, false, write_twice, &["ochre: device lost: missing barrier", account])
}

#[test]
fn a_control_barrier_orders_a_buffer_only_with_a_memory_barrier_for_it() -> Result<()> {
    let [shared, shared_and_buffers] = [264, 328];
    let exchange = |semantics: u32| {
        let (gpu, glsl) = (USES.and(Uses("subgroupSizeControl")).gpu()?, "words[x] = x;\nvalue = words[63 - x];");
        let body = &format!(
            "OpLine %file 1 0  OpStore %slot %x  OpControlBarrier %_2 %_2 %_{semantics}
            OpLine %file 2 0  %mirror = OpISub %u32 %_63 %x  %other = OpAccessChain %word_ptr %out %_0 %mirror
            %result = OpLoad %u32 %other  OpControlBarrier %_2 %_2 %_{semantics}"
        );
        let (spirv, sets) = (with_source(&Shader { body, ..Shader::default() }, glsl)?, [gpu.storage_layout(1)?]);
        let pipeline = gpu.pipeline(PipelineInfo { subgroup_size: Some(32), ..PipelineInfo::new(&spirv, &sets) })?;
        let out = gpu.buffer(&[0u32; 64])?;
        name(&gpu, out.handle, c"words")?;
        gpu.run(Family::Compute, |commands| {
            commands.bind(pipeline, &[out]);
            commands.dispatch([1, 1, 1]);
        })
    };
    let lines = "  source: test.comp:2: value = words[63 - x];\n  earlier source: test.comp:1: words[x] = x;";
    finds(shared_and_buffers, shared, exchange, &["ochre: device lost: missing fence", r#" of buffer "words""#, lines])
}

/// Runs one workgroup.
fn run(
    gpu: &Gpu,
    spirv: &[u32],
    sets: &[vk::DescriptorSetLayout],
    bind: impl Fn(vk::CommandBuffer, vk::PipelineLayout),
) -> Result<()> {
    let pipeline = gpu.pipeline(PipelineInfo::new(spirv, &[&[gpu.storage_layout(1)?], sets].concat()))?;
    let out = gpu.buffer(&[0u32; 64])?;
    gpu.run(Family::Compute, |commands| {
        commands.bind(pipeline, &[out]);
        bind(commands.handle, pipeline.layout);
        commands.dispatch([1, 1, 1]);
    })
}

/// `index` gives `%index` from `%x`.
fn read_one_of_two_buffers([index, decoration]: [&str; 2]) -> Result<()> {
    use crate::suite::descriptors::{allocate, pool};
    let gpu = USES.and(Uses("shaderStorageBufferArrayNonUniformIndexing")).gpu()?;
    let glsl = "result = tables[index].words[0];";
    let shader = Shader {
        interface: "%tables",
        decorations: &format!("OpDecorate %tables DescriptorSet 1  OpDecorate %tables Binding 0  {decoration}"),
        declarations: "%Tables = OpTypeArray %Words %_2  %tables_ptr = OpTypePointer StorageBuffer %Tables
            %tables = OpVariable %tables_ptr StorageBuffer",
        body: &format!(
            "OpLine %file 1 0  {index}
            %at = OpAccessChain %word_ptr %tables %index %_0 %_0  %result = OpLoad %u32 %at"
        ),
    };
    let layouts = [gpu.set_layout(&[(vk::DescriptorType::STORAGE_BUFFER, 2)], Default::default())?];
    let sets = allocate(&gpu, pool(&gpu, 1)?, &layouts)?;
    let buffers = [gpu.buffer(&[1u32])?.whole(), gpu.buffer(&[2u32])?.whole()];
    let write = vk::WriteDescriptorSet::default().dst_set(sets[0]).buffer_info(&buffers);
    unsafe { gpu.device.update_descriptor_sets(&[write.descriptor_type(vk::DescriptorType::STORAGE_BUFFER)], &[]) };
    run(&gpu, &with_source(&shader, glsl)?, &layouts, |commands, layout| unsafe {
        gpu.device.cmd_bind_descriptor_sets(commands, vk::PipelineBindPoint::COMPUTE, layout, 1, &sets, &[]);
    })
}

const LAST_LANE_DIFFERS: &str = "%index = OpUDiv %u32 %x %_63";
const MISSING_DECORATION: &[&str] = &["is not decorated NonUniform", "source: test.comp:1: result = tables[index]"];

#[test]
fn a_divergent_descriptor_index_needs_its_decoration() -> Result<()> {
    let twin = [LAST_LANE_DIFFERS, "OpDecorate %at NonUniform"];
    finds(twin, [LAST_LANE_DIFFERS, ""], read_one_of_two_buffers, MISSING_DECORATION)
}

#[test]
fn a_descriptor_index_may_be_uniform_in_a_way_that_the_compiler_cannot_see() -> Result<()> {
    let twin = ["%past = OpLoad %u32 %slot  %index = OpBitwiseXor %u32 %past %_1", ""];
    finds(twin, [LAST_LANE_DIFFERS, ""], read_one_of_two_buffers, MISSING_DECORATION)
}

/// The first `count` invocations write their words of `%tile`. After a barrier, `rest` gives the result.
fn use_shared_memory((count, rest): (u32, &str)) -> Result<()> {
    let glsl = "if (x < count) tile[x] = x;\nvalue = tile[63 - x];\nresult = value;";
    let shader = Shader {
        interface: "%tile",
        declarations: "%Tile = OpTypeArray %u32 %_64  %tile_ptr = OpTypePointer Workgroup %Tile
            %cell_ptr = OpTypePointer Workgroup %u32  %tile = OpVariable %tile_ptr Workgroup",
        body: &format!(
            "OpLine %file 1 0  %own = OpAccessChain %cell_ptr %tile %x  %writes = OpULessThan %bool %x %_{count}
            OpSelectionMerge %written None  OpBranchConditional %writes %write %written
            %write = OpLabel  OpStore %own %x  OpBranch %written
            %written = OpLabel  OpControlBarrier %_2 %_2 %_264
            OpLine %file 2 0  %mirror = OpISub %u32 %_63 %x  %other = OpAccessChain %cell_ptr %tile %mirror
            {rest}  OpLine %file 3 0"
        ),
        ..Shader::default()
    };
    run(&USES.gpu()?, &with_source(&shader, glsl)?, &[], |_, _| {})
}

const UNWRITTEN: &[&str] = &[
    "depends on shared memory that was never written",
    "  source: test.comp:3: result = value;\n  earlier source: test.comp:2: value = tile[63 - x];",
];
const LOAD: &str = "%result = OpLoad %u32 %other";

#[test]
fn a_read_of_unwritten_shared_memory() -> Result<()> {
    finds((64, LOAD), (63, LOAD), use_shared_memory, UNWRITTEN)
}

#[test]
fn unwritten_shared_memory_may_be_read_and_discarded() -> Result<()> {
    let discard =
        "%value = OpLoad %u32 %other  %is_bad = OpIEqual %bool %x %_0  %result = OpSelect %u32 %is_bad %_0 %value";
    finds((63, discard), (63, LOAD), use_shared_memory, UNWRITTEN)
}

#[test]
fn a_load_at_an_unwritten_index_may_be_discarded() -> Result<()> {
    let load =
        "%index = OpLoad %u32 %other  %from = OpAccessChain %word_ptr %out %_0 %index  %value = OpLoad %u32 %from";
    let discard = format!("{load}  %is_bad = OpIEqual %bool %x %_0  %result = OpSelect %u32 %is_bad %_0 %value");
    finds((63, &*discard), (63, &format!("{load}  %result = OpCopyObject %u32 %value")), use_shared_memory, UNWRITTEN)
}

#[test]
fn shared_memory_stays_unwritten_through_a_copy_and_an_atomic_sum() -> Result<()> {
    let passed_on = "%value = OpLoad %u32 %other  OpControlBarrier %_2 %_2 %_264  OpStore %own %value
        OpControlBarrier %_2 %_2 %_264  %old = OpAtomicIAdd %u32 %other %_2 %_0 %_1
        OpControlBarrier %_2 %_2 %_264  %result = OpLoad %u32 %own";
    finds((64, passed_on), (63, passed_on), use_shared_memory, UNWRITTEN)
}
