//! Has the linker record a hash of the library, by which caches tell builds apart.

fn main() {
    println!("cargo::rustc-link-arg=-Wl,--build-id=sha1");
    println!("cargo::rerun-if-changed=build.rs");
}
