//! Keys, and the one form in which caches and pipeline binaries hold anything.
//!
//! An entry is a checksum, a length, a key and a body. Keys and checksums are both BLAKE3 hashes that start from the
//! build and the chip, so an entry of another driver fails its check just as a damaged one does.

use std::collections::TryReserveError;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Key = [u8; blake3::OUT_LEN];
type Checksum = [u8; 16];

/// Stands for one build of the driver on one chip.
#[derive(Clone, Copy)]
pub struct Identity(Key);

/// Bytes that this driver wrote.
#[derive(Clone)]
pub struct Entry(Arc<Box<[u8]>>);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    /// Of all that follows it.
    checksum: Checksum,
    /// Of the whole entry.
    bytes: [u8; 4],
    key: Key,
}

#[derive(Serialize, Deserialize)]
enum Body<Code, Source> {
    Code(Code),
    Source(Source),
}

/// The SPIR-V of a stage that a pipeline may have to compile after it has been created.
#[derive(Hash, Serialize, Deserialize)]
pub struct Source<Words = Box<[u32]>> {
    pub stage: ochre_ir::Stage,
    pub spirv: Words,
}

impl Identity {
    pub fn new(build_and_chip: &impl Hash) -> Self {
        Self(Self(Key::default()).key(build_and_chip))
    }

    pub fn uuid(self) -> [u8; 16] {
        std::array::from_fn(|index| self.0[index])
    }

    /// A derived `Hash` leaves no field out and marks each length, so different inputs have different keys.
    pub fn key<T: Hash + ?Sized>(self, inputs: &T) -> Key {
        let mut hasher = KeyHasher(blake3::Hasher::new_keyed(&self.0));
        (std::any::type_name::<T>(), inputs).hash(&mut hasher);
        hasher.0.finalize().into()
    }

    pub fn seal_code(self, key: Key, code: &impl Serialize) -> Entry {
        self.seal(key, &Body::<_, ()>::Code(code))
    }

    pub fn seal_source(self, source: &Source<&[u32]>) -> Entry {
        self.seal(self.key(source), &Body::<(), _>::Source(source))
    }

    fn seal(self, key: Key, body: &impl Serialize) -> Entry {
        let mut bytes = Vec::with_capacity(4096);
        bytes.resize(size_of::<Header>(), 0);
        let mut bytes = postcard::to_extend(body, bytes).expect("derived serialisation into memory cannot fail");
        let length = (bytes.len() as u32).to_le_bytes();
        *bytemuck::from_bytes_mut(&mut bytes[..size_of::<Header>()]) = Header { checksum: [0; _], bytes: length, key };
        self.sign(&mut bytes);
        Entry(Arc::new(bytes.into()))
    }

    /// Gives the entry at the start of `data` its checksum, if it is whole, and returns its length.
    pub fn sign(self, data: &mut [u8]) -> Option<usize> {
        let length = whole_entry(data)?.len();
        let (checksum, rest) = data[..length].split_at_mut(size_of::<Checksum>());
        checksum.copy_from_slice(&self.checksum(rest));
        Some(length)
    }

    /// The entry at the start of `data`, if it is whole and this driver's.
    pub fn try_open(self, data: &[u8]) -> Result<Option<Entry>, TryReserveError> {
        let is_ours = |bytes: &&[u8]| bytes.starts_with(&self.checksum(&bytes[size_of::<Checksum>()..]));
        let Some(bytes) = whole_entry(data).filter(is_ours) else { return Ok(None) };
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len())?;
        copy.extend_from_slice(bytes);
        Ok(Some(Entry(Arc::new(copy.into()))))
    }

    /// Like [`Self::try_open`], for a cache in which lack of memory can pass for a miss.
    pub fn open(self, data: &[u8]) -> Option<Entry> {
        self.try_open(data).ok()?
    }

    /// The entries that follow one another in `data`, up to the first that is damaged. The caller stops at an error.
    pub fn entries(self, mut data: &[u8]) -> impl Iterator<Item = Result<Entry, TryReserveError>> {
        std::iter::from_fn(move || {
            Some(self.try_open(data).transpose()?.inspect(|entry| data = &data[entry.bytes().len()..]))
        })
    }

    fn checksum(self, bytes: &[u8]) -> Checksum {
        let hash = blake3::keyed_hash(&self.0, bytes);
        std::array::from_fn(|index| hash.as_bytes()[index])
    }
}

fn whole_entry(data: &[u8]) -> Option<&[u8]> {
    let header: &Header = bytemuck::from_bytes(data.get(..size_of::<Header>())?);
    data.get(..u32::from_le_bytes(header.bytes) as usize).filter(|bytes| bytes.len() > size_of::<Header>())
}

impl Entry {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn key(&self) -> Key {
        bytemuck::from_bytes::<Header>(&self.0[..size_of::<Header>()]).key
    }

    pub fn code<Code: DeserializeOwned>(&self) -> Option<Code> {
        if let Body::<_, ()>::Code(code) = self.body()? { Some(code) } else { None }
    }

    pub fn source(&self) -> Option<Source> {
        if let Body::<(), _>::Source(source) = self.body()? { Some(source) } else { None }
    }

    fn body<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&self.0[size_of::<Header>()..]).ok()
    }
}

struct KeyHasher(blake3::Hasher);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.finalize().as_bytes().first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }
}
