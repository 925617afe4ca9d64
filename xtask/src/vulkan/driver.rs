//! What the driver's sources ask the generator for.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

#[derive(Default)]
pub struct Driver {
    /// The highest minor version of Vulkan 1.
    pub minor: u32,
    pub extensions: Vec<String>,
    /// The path of the function that implements each command.
    pub functions: BTreeMap<String, String>,
    /// The C names of the `vk::` types that the sources mention.
    pub types: BTreeSet<String>,
    /// The C names of the handles that have an object type.
    pub objects: BTreeSet<String>,
}

impl Driver {
    pub fn scan(icd: &Path) -> Result<Self> {
        let mut driver = Self::default();
        let list = fs::read_to_string(icd.join("extensions.txt")).context("cannot read extensions.txt")?;
        for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.strip_prefix("VK_VERSION_1_") {
                Some(minor) => driver.minor = minor.parse()?,
                None => driver.extensions.push(line.to_owned()),
            }
        }
        driver.scan_folder(&icd.join("src"), "crate")?;
        Ok(driver)
    }

    fn scan_folder(&mut self, folder: &Path, module: &str) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            match &*path.file_stem().unwrap_or_default().to_string_lossy() {
                "generated" => {}
                name if path.is_dir() => self.scan_folder(&path, &format!("{module}::{name}"))?,
                _ if path.extension() != Some("rs".as_ref()) => {}
                "lib" | "mod" => self.scan_source(&fs::read_to_string(&path)?, module)?,
                name => self.scan_source(&fs::read_to_string(&path)?, &format!("{module}::{name}"))?,
            }
        }
        Ok(())
    }

    fn scan_source(&mut self, source: &str, module: &str) -> Result<()> {
        for rest in source.split("vk::").skip(1) {
            let name = identifier(rest);
            self.types.insert(format!("Vk{name}"));
            if rest[name.len()..].starts_with(" => crate::") {
                self.objects.insert(format!("Vk{name}"));
            }
        }
        let mut command = None;
        let mut documented = false;
        for line in source.lines() {
            if let Some(rest) = line.strip_prefix("/// `").filter(|rest| !documented && rest.starts_with("vk")) {
                command = Some(identifier(rest));
            } else if let Some(rest) = line.strip_prefix("pub fn ").or(line.strip_prefix("pub unsafe fn "))
                && let Some(command) = command.take()
            {
                let earlier = self.functions.insert(command.to_owned(), format!("{module}::{}", identifier(rest)));
                ensure!(earlier.is_none(), "{command} is implemented twice");
            }
            documented = line.starts_with("///");
        }
        Ok(())
    }
}

fn identifier(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_line_of_documentation_claims_a_command() {
        let source =
            "/// `vkSetEvent`\npub fn set(e: vk::Event) {}\n\n/// Like\n/// `vkResetEvent`.\npub fn other() {}\n";
        let mut driver = Driver::default();
        driver.scan_source(source, "crate::event").unwrap();
        assert_eq!(Vec::from_iter(driver.functions), [("vkSetEvent".into(), "crate::event::set".into())]);
        assert_eq!(Vec::from_iter(driver.types), ["VkEvent"]);
    }
}
