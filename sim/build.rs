fn main() {
    // Worker threads outlive the last device, so `dlclose` must leave their code mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
