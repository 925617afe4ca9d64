//! `OCHRE_DEVICE`: which devices the user wants.

use ochre_hw::{Chip, environment};

use crate::{Error, Result};

const VARIABLE: &str = "OCHRE_DEVICE";
const DEFAULT_MODEL: Chip = Chip::NAVI31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The supported Radeons, or this simulated one if there are none.
    RealOr(Chip),
    Real,
    Simulated(Chip),
}

impl Selection {
    pub fn from_env() -> Result<Self> {
        Self::parse(&environment::variable(VARIABLE).to_string_lossy())
    }

    fn parse(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        match lower.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [""] => Ok(Self::RealOr(DEFAULT_MODEL)),
            ["drm"] => Ok(Self::Real),
            ["sim"] => Ok(Self::Simulated(DEFAULT_MODEL)),
            ["sim", model] => Chip::from_name(model)
                .map(Self::Simulated)
                .map_err(|error| Error::Setup(format!("{VARIABLE}: {error}"))),
            _ => {
                let models = Chip::ALL.map(|chip| format!("sim:{chip}")).join(", ");
                Err(Error::Setup(format!("{VARIABLE} is \"{text}\", but must be one of drm, sim, {models}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_spaces_do_not_matter() {
        assert_eq!(Selection::parse(" "), Ok(Selection::RealOr(Chip::NAVI31)));
        assert_eq!(Selection::parse("DRM "), Ok(Selection::Real));
        assert_eq!(Selection::parse("sim"), Ok(Selection::Simulated(Chip::NAVI31)));
        assert_eq!(Selection::parse(" Sim : Navi33"), Ok(Selection::Simulated(Chip::NAVI33)));
    }

    #[test]
    fn a_mistake_is_answered_with_the_choices() {
        for text in ["gpu", "drm:navi31", "sim:navi10", "sim:"] {
            let message = Selection::parse(text).unwrap_err().to_string();
            assert!(message.contains("OCHRE_DEVICE") && message.contains("navi32"), "{message}");
        }
    }
}
