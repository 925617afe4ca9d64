//! The commands and types of the versions and extensions that the driver reports.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::driver::Driver;
use super::registry::{Extension, Registry, Requirement};

/// What makes a command available.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provider {
    Version(u32),
    Extension(String),
}

pub struct Scope<'a> {
    pub registry: &'a Registry,
    pub minor: u32,
    pub extensions: BTreeMap<&'a str, &'a Extension>,
    /// Every name of every command, aliases included.
    pub commands: BTreeMap<&'a str, BTreeSet<Provider>>,
    /// Canonical names.
    pub types: BTreeSet<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn new(registry: &'a Registry, driver: &'a Driver) -> Result<Self> {
        let find = |name: &'a String| {
            let extension = registry.extensions.get(name).with_context(|| format!("{name} is not in the registry"))?;
            Ok((name.as_str(), extension))
        };
        let extensions = driver.extensions.iter().map(find).collect::<Result<_>>()?;
        let mut scope =
            Self { registry, minor: driver.minor, extensions, commands: BTreeMap::new(), types: BTreeSet::new() };
        for version in registry.versions.iter().filter(|version| version.minor <= driver.minor) {
            scope.require(&version.requirements, &Provider::Version(version.minor));
        }
        for (name, extension) in scope.extensions.clone() {
            let depends = extension.depends.as_deref();
            ensure!(scope.satisfies(depends), "{name} needs {}", depends.unwrap_or_default());
            scope.require(&extension.requirements, &Provider::Extension(name.to_owned()));
        }
        Ok(scope)
    }

    fn require(&mut self, requirements: &'a [Requirement], provider: &Provider) {
        for block in requirements {
            if self.satisfies(block.depends.as_deref()) {
                self.types.extend(block.types.iter().map(|name| self.registry.canonical(name)));
                for command in &block.commands {
                    self.commands.entry(command).or_default().insert(provider.clone());
                }
            }
        }
    }

    fn satisfies(&self, depends: Option<&str>) -> bool {
        let has = |name: &str| match name.split_once("VERSION_1_") {
            Some((_, minor)) => minor.parse().is_ok_and(|minor: u32| minor <= self.minor),
            None => self.extensions.contains_key(name),
        };
        depends.is_none_or(|mut expression| evaluate(&mut expression, &has))
    }
}

/// Consumes a dependency expression: `+` is and, `,` is or, both left to right, with parentheses.
fn evaluate(rest: &mut &str, has: &impl Fn(&str) -> bool) -> bool {
    let operand = |rest: &mut &str| match rest.strip_prefix('(') {
        Some(inner) => {
            *rest = inner;
            evaluate(rest, has)
        }
        None => {
            let (name, after) = rest.split_at(rest.find(['+', ',', ')']).unwrap_or(rest.len()));
            *rest = after;
            has(name)
        }
    };
    let mut value = operand(rest);
    while let Some((operator, after)) = rest.split_at_checked(1) {
        *rest = after;
        match operator {
            "+" => value &= operand(rest),
            "," => value |= operand(rest),
            _ => break,
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependency_expressions() {
        let cases =
            [("y", true), ("y+n", false), ("n,y", true), ("(n,y)+y", true), ("y+(n,(y+n))", false), ("(y+n),y", true)];
        for (expression, expected) in cases {
            assert_eq!(evaluate(&mut { expression }, &|name| name == "y"), expected, "{expression}");
        }
    }
}
