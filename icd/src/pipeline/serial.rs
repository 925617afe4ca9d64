//! A compiled shader as bytes, which only the same build of the driver reads back.

use ochre_compiler::{Binary, Statistics};
use ochre_hw::WaveSize;
use ochre_ir::abi::UserData;

pub fn write(binary: &Binary) -> Vec<u8> {
    let Binary { code, rsrc1, rsrc2, rsrc3, wave_size, workgroup_size, scratch_bytes_per_wave, user_data, statistics } =
        binary;
    let mut words = vec![*rsrc1, *rsrc2, *rsrc3, wave_size.lanes(), *scratch_bytes_per_wave, user_data.len() as u32];
    words.extend(workgroup_size);
    words.extend(statistics.iter().map(|statistic| statistic.value));
    words.extend(user_data.iter().map(|&data| u32::from_le_bytes(encode(data))));
    words.extend(code);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

pub fn read(bytes: &[u8]) -> Option<Binary> {
    let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let mut next = || words.next();
    let (rsrc1, rsrc2, rsrc3) = (next()?, next()?, next()?);
    let (wave_size, scratch_bytes_per_wave, user_registers) = (WaveSize::from_lanes(next()?)?, next()?, next()?);
    let workgroup_size = [next()?, next()?, next()?];
    let statistics = Statistics::from_values(&mut next)?;
    let user_data = (0..user_registers).map(|_| decode(next()?.to_le_bytes())).collect::<Option<_>>()?;
    let code = words.collect();
    Some(Binary { code, rsrc1, rsrc2, rsrc3, wave_size, workgroup_size, scratch_bytes_per_wave, user_data, statistics })
}

fn encode(data: UserData) -> [u8; 4] {
    let (kind, index) = match data {
        UserData::SetTable => (0, 0),
        UserData::Set(set) => (1, set),
        UserData::DynamicBuffers => (2, 0),
        UserData::PushConstants => (3, 0),
        UserData::GridSize(axis) => (4, axis),
        UserData::PushWord(word) => (5, word),
        UserData::BaseVertex => (6, 0),
        UserData::BaseInstance => (7, 0),
        UserData::DrawIndex => (8, 0),
        UserData::TaskRingEntry => (9, 0),
        UserData::FirstTask => (10, 0),
        UserData::ViewIndex => (11, 0),
        UserData::VertexAttributes => (12, 0),
        UserData::AttributeRing => (13, 0),
        UserData::TaskRings => (14, 0),
        UserData::SampleCount => (15, 0),
    };
    [kind, index, 0, 0]
}

fn decode(bytes @ [_, index, ..]: [u8; 4]) -> Option<UserData> {
    use UserData::*;
    let candidates = [
        SetTable,
        Set(index),
        DynamicBuffers,
        PushConstants,
        GridSize(index),
        PushWord(index),
        BaseVertex,
        BaseInstance,
        DrawIndex,
        TaskRingEntry,
        FirstTask,
        ViewIndex,
        VertexAttributes,
        AttributeRing,
        TaskRings,
        SampleCount,
    ];
    candidates.into_iter().find(|&data| encode(data) == bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_comes_back_the_same() {
        use UserData::*;
        let binary = Binary {
            code: vec![1, 2, 3],
            rsrc1: 4,
            rsrc2: 5,
            rsrc3: 6,
            wave_size: WaveSize::Wave64,
            workgroup_size: [7, 8, 9],
            scratch_bytes_per_wave: 256,
            user_data: vec![SetTable, Set(3), DynamicBuffers, PushConstants, GridSize(2), PushWord(63)],
            statistics: Statistics { vgprs: 24, vopd: 2, ..Statistics::default() },
        };
        let bytes = write(&binary);
        assert_eq!(read(&bytes), Some(binary));
        assert_eq!(read(&bytes[..40]), None);
    }
}
