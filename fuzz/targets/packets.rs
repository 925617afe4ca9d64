#![no_main]

#[global_allocator]
static ALLOCATOR: ochre_fuzz::FencingAllocator = ochre_fuzz::FencingAllocator;

ochre_fuzz::for_libfuzzer!(ochre_fuzz::PACKETS);
