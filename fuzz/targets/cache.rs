#![no_main]

ochre_fuzz::for_libfuzzer!(ochre_fuzz::CACHE);
