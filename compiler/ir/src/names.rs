//! Gives the IR's small enums one spelling, shared by the printer and the parser.

/// An enum or flag with a name in the text form.
pub trait Named: Copy + 'static {
    const NAMES: &'static [(Self, &'static str)];

    fn name(self) -> &'static str;

    fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }
}

macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $crate::names::Named for $name {
            const NAMES: &'static [(Self, &'static str)] = &[$((Self::$variant, $text),)*];

            fn name(self) -> &'static str {
                Self::NAMES[self as usize].1
            }
        }
    };
}
pub(crate) use named_enum;
