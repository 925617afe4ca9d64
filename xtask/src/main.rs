//! Generators and developer tasks.

fn main() {}
