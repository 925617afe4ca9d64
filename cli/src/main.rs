//! The ochre command.

fn main() {}
