//! What helps an application's author: names for objects, and an account of a lost device.

pub mod loss;
pub mod messenger;
pub mod names;
pub mod trail;
