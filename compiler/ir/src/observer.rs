//! Lets the caller watch a compilation, to dump and time its passes.

use std::fmt::Display;

pub trait Observer {
    /// Called as each pass ends. The program is formatted only if the observer wants it.
    fn after(&mut self, pass: &'static str, program: &dyn Display);
}

/// Watches nothing.
impl Observer for () {
    fn after(&mut self, _: &'static str, _: &dyn Display) {}
}

impl<T: Observer> Observer for Option<T> {
    fn after(&mut self, pass: &'static str, program: &dyn Display) {
        if let Some(observer) = self {
            observer.after(pass, program);
        }
    }
}
