//! The cache's readers. An input is read as the disk cache's file, and as the entries of a `VkPipelineCache`.
//!
//! Each entry is first given the right checksum, as otherwise no damage would reach the decoder.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fastrand::Rng;
use ochre_cache::{Entry, Identity, Key, MIN_CAPACITY, Ring, Source};
use ochre_compiler::{Binary, Linked, RayCode, RayRequest, Request, Stages, State};
use ochre_ir::Stage;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::random::{changes, other_word, pick_mut, rearrange};
use crate::{Outcome, Samples, Target};

pub const CACHE: Target = Target { name: "cache", run, seeds, mutate };

const MOST_SEED_BYTES: usize = 4096;
/// Where an entry holds its length, and where its body starts.
const LENGTH_AT: usize = 16;
const BODY_AT: usize = 52;

fn identity() -> Identity {
    Identity::new(&"fuzz")
}

fn run(input: &[u8]) -> Outcome {
    read_as_file(input);
    let (mut data, mut signed) = (input.to_vec(), 0);
    while let Some(length) = identity().sign(&mut data[signed..]) {
        signed += length;
    }
    let decode = |entry: Entry| {
        entry.source().is_some()
            | decodes::<Binary>(&entry)
            | decodes::<Linked<Binary>>(&entry)
            | decodes::<RayCode>(&entry)
    };
    Outcome::of(
        identity().entries(&data).map_while(Result::ok).map(decode).filter(|&is_decoded| is_decoded).count() > 0,
    )
}

/// What is decoded must survive being kept again.
fn decodes<Code: Serialize + DeserializeOwned>(entry: &Entry) -> bool {
    let again = |entry: &Entry| Some(identity().seal_code(entry.key(), &entry.code::<Code>()?));
    let Some(once) = again(entry) else { return false };
    assert!(again(&once).is_some_and(|twice| twice.bytes() == once.bytes()), "an entry changes each time it is kept");
    true
}

/// Whatever the file holds, it must take a new value, and stay within its capacity.
fn read_as_file(contents: &[u8]) {
    thread_local!(static FILE: File = tempfile::tempfile().expect("there is a folder for temporary files"));
    let contents = &contents[..contents.len().min(MIN_CAPACITY as usize)];
    // So that the key is found, it is made of the tags in the first slots of the index.
    let key: Key = std::array::from_fn(|index| contents.get(256 + index).copied().unwrap_or(0));
    FILE.with(|file| {
        file.set_len(0).and_then(|()| file.write_all_at(contents, 0))?;
        let ring = Ring::new(file.try_clone()?, MIN_CAPACITY);
        ring.get(&key).ok().flatten().and_then(|found| identity().open(&found.value));
        ring.insert(&key, &key)?;
        assert_eq!(ring.get(&key)?.map(|found| found.value), Some(key.to_vec()));
        assert!(file.metadata()?.len() <= MIN_CAPACITY);
        std::io::Result::Ok(())
    })
    .expect("a temporary file can be written");
}

fn seal(request: Request, _: &mut Rng) -> Option<Entry> {
    let key = identity().key(&request);
    Some(match request.stage {
        Stage::Vertex | Stage::Mesh => {
            let stages = Stages { task: None, geometry: request, fragment: None };
            identity().seal_code(key, &ochre_compiler::compile_graphics(stages, &State::default()).ok()?)
        }
        stage if stage.is_function() => {
            let request = RayRequest { stages: vec![request], joining: None };
            identity().seal_code(key, &ochre_compiler::compile_rays(&request).ok()?)
        }
        _ => identity().seal_code(key, &ochre_compiler::compile(&request).ok()?),
    })
}

fn seeds(samples: &Samples) -> Vec<Vec<u8>> {
    let entries = samples.modules.iter().flat_map(|words| {
        let code = crate::spirv::with_request(words, &mut Rng::with_seed(0), seal).flatten();
        code.into_iter().chain([identity().seal_source(&Source { stage: Stage::Vertex, spirv: &words[..5] })])
    });
    entries.map(|entry| entry.bytes().to_vec()).filter(|bytes| bytes.len() <= MOST_SEED_BYTES).collect()
}

fn mutate(input: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for _ in 0..changes(rng) {
        // An entry's middle is machine code, which is not read. Its fields lie at both ends.
        let length = bytes.len();
        let ends = [0..length, BODY_AT.min(length)..length.min(BODY_AT + 8), length.saturating_sub(96)..length];
        match pick_mut(&mut bytes[ends[rng.usize(..ends.len())].clone()], rng) {
            Some(byte) if rng.u32(..4) > 0 => *byte = other_word((*byte).into(), rng) as u8,
            _ => rearrange(&mut bytes, donor, rng),
        }
    }
    let length = (bytes.len() as u32).to_le_bytes();
    if let Some(field) = bytes.get_mut(LENGTH_AT..LENGTH_AT + length.len()).filter(|_| rng.u32(..8) > 0) {
        field.copy_from_slice(&length);
    }
    if rng.u32(..16) == 0 {
        bytes.extend(donor);
    }
    bytes
}
