//! The IR's text form. A dump parses back, so it can serve as a test's input.
//!
//! ```text
//! shader "main" compute wave=64 size=64,1,1
//! %1 = load buffer 4 align=4 read_only %descriptor, local_id.x
//! %2 = lt.u %1, 10
//! %3:w1 = if %2
//!     %4 = mul %1, 3
//! else %4
//! end 0
//! ```
//!
//! Constants and inputs stand where they are used: `7`, `0x3c00:half`, `true`, `undef:w2`, `lane_id`. A region's
//! parameters stand before its beginning. `else`, `end`, `loop` and `exit @label` are followed by their arguments.

mod cases;
mod node;
mod parse;
mod print;
mod spelling;

pub use cases::check_cases;
pub use parse::{ParseError, parse};
