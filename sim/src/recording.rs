//! A submission as a file, with the memory that it starts from. `OCHRE_SIM=record` writes them, and the fuzzer damages
//! and replays them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use ochre_hw::environment;
use serde::{Deserialize, Serialize};

use crate::command::Job;
use crate::fault::Result;
use crate::memory::{Mapping, Port};

/// Only so much is saved of each mapping. The larger ones are rings and images, whose contents decide little.
const SAVED_BYTES: u64 = 256 << 10;
/// Zeros are left out in lines of this many words.
const LINE: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    /// Each command buffer, with its ring's [type](ochre_hw::amdgpu::ip).
    pub commands: Vec<(u32, Vec<u32>)>,
    pub memory: Vec<Memory>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub address: u64,
    pub bytes: u64,
    /// [`va_flag`](ochre_hw::amdgpu::va_flag) bits.
    pub flags: u32,
    /// What is not zero, as runs of words with their offsets in words.
    pub runs: Vec<(usize, Vec<u32>)>,
}

impl Recording {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("derived serialisation into memory cannot fail")
    }

    fn of(job: &Job) -> Result<Self> {
        let (mut recording, mut port) = (Self::default(), job.view.port());
        for (ring, buffers) in &job.rings {
            for buffer in buffers {
                recording.commands.push((ring.ip, words(&mut port, buffer.address, buffer.bytes.into())?));
            }
        }
        for Mapping { range, flags, .. } in job.view.mappings() {
            let bytes = range.end - range.start;
            let runs = runs(&words(&mut port, range.start, bytes.min(SAVED_BYTES))?);
            recording.memory.push(Memory { address: range.start, bytes, flags, runs });
        }
        Ok(recording)
    }
}

fn words(port: &mut Port, address: u64, bytes: u64) -> Result<Vec<u32>> {
    let mut words = vec![0; bytes as usize / 4];
    port.read_bytes(address, bytemuck::cast_slice_mut(&mut words)).map(|()| words)
}

fn runs(words: &[u32]) -> Vec<(usize, Vec<u32>)> {
    let mut runs: Vec<(usize, Vec<u32>)> = Vec::new();
    for (offset, line) in (0..).step_by(LINE).zip(words.chunks(LINE)).filter(|(_, line)| *line != [0; LINE]) {
        match runs.last_mut() {
            Some((start, run)) if *start + run.len() == offset => run.extend(line),
            _ => runs.push((offset, line.to_vec())),
        }
    }
    runs
}

/// A job whose commands cannot be read is left out. It is about to fault, and say why.
pub(crate) fn save(job: &Job) {
    static SAVED: AtomicU64 = AtomicU64::new(0);
    let Ok(recording) = Recording::of(job) else { return };
    let folder = PathBuf::from(environment::variable("OCHRE_DUMP_DIR"));
    let path = folder.join(format!("{}-{}.submission", std::process::id(), SAVED.fetch_add(1, Ordering::Relaxed)));
    if let Err(error) = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, recording.to_bytes())) {
        ochre_hw::diagnose!("ochre-sim: cannot write {}: {error}", path.display());
    }
}
