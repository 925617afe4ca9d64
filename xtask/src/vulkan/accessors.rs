//! Generates methods that follow the pointers and handles inside the application's structures.
//!
//! A method is safe when the registry says that its member is always valid, and unsafe when validity depends on other
//! members, as for the arrays of `VkWriteDescriptorSet`.

use super::driver::Driver;
use super::names::{borrowed, has_lifetime, snake_case};
use super::registry::{Declaration, Registry};
use super::scope::Scope;

pub fn generate(scope: &Scope, driver: &Driver) -> String {
    let registry = scope.registry;
    let mut code = String::from(
        "//! Follows the pointers and handles inside the application's structures.
        //!
        //! An unsafe method may be called only where the specification says that its member is not ignored.\n
        #![allow(dead_code, deprecated, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]\n
        use std::ffi::CStr;\n
        use super::vk;\n
        use crate::boundary::{self, In};\nuse crate::object::{self, Target};\n\n",
    );
    let mut wanted: Vec<&str> = driver.types.iter().map(|name| registry.canonical(name)).collect();
    let mut next = 0;
    while let Some(&name) = wanted.get(next) {
        for member in registry.structure(name).iter().flat_map(|structure| &structure.members) {
            let inner = registry.canonical(&member.base);
            if !wanted.contains(&inner) {
                wanted.push(inner);
            }
        }
        next += 1;
    }
    for name in scope.types.iter().filter(|name| wanted.contains(name)) {
        let Some(structure) = registry.structure(name) else { continue };
        let methods: Vec<_> = structure.members.iter().filter_map(|member| method(registry, driver, member)).collect();
        if !methods.is_empty() {
            code += &format!("impl<'a> In<'a, {}> {{ {} }}\n\n", borrowed(registry, name), methods.join("\n"));
        }
    }
    code
}

/// Whether values of this type hold something that only a valid one may be trusted with.
pub fn needs_trust(registry: &Registry, name: &str) -> bool {
    let holds_handle = |member: &Declaration| needs_trust(registry, &member.base);
    registry.is_handle(name)
        || has_lifetime(registry, name)
        || registry.structure(name).is_some_and(|structure| structure.members.iter().any(holds_handle))
}

fn method(registry: &Registry, driver: &Driver, member: &Declaration) -> Option<String> {
    let field = snake_case(&member.name);
    let name = field.strip_prefix("pp_").or(field.strip_prefix("p_")).unwrap_or(&field);
    let element = borrowed(registry, &member.base);
    let trusted = needs_trust(registry, &member.base);
    let count = member.length.as_ref().map(|length| format!("self.{} as _", snake_case(length)));
    let (returns, body) = match (member.pointers, member.base.as_str(), count) {
        _ if member.bound.is_some() || (member.pointers > 0 && !member.is_const) => return None,
        (0, handle, _) if registry.is_handle(handle) => {
            driver.objects.get(registry.canonical(handle))?;
            let object = format!("&'a Target<{element}>");
            let nullable = member.optional || member.conditional;
            (if nullable { format!("Option<{object}>") } else { object }, format!("object::from_handle(self.{field})"))
        }
        (0, ..) if trusted => (format!("In<'a, {element}>"), format!("In::new(&self.get().{field})")),
        (1, "char", _) => ("Option<&'a CStr>".to_owned(), format!("boundary::string(self.{field})")),
        (2, "char", Some(count)) => {
            ("impl Iterator<Item = &'a CStr>".to_owned(), format!("boundary::strings(self.{field}, {count})"))
        }
        // Counts that are formulas, such as `codeSize / 4`, are left to the driver.
        (1, ..) if member.length.as_ref().is_some_and(|length| length.contains([' ', '*'])) => return None,
        (1, "void", Some(count)) => ("&'a [u8]".to_owned(), format!("boundary::slice(self.{field}.cast(), {count})")),
        (1, _, Some(count)) if trusted => {
            (format!("In<'a, [{element}]>"), format!("In::new(boundary::slice(self.{field}, {count}))"))
        }
        (1, _, Some(count)) => (format!("&'a [{element}]"), format!("boundary::slice(self.{field}, {count})")),
        (1, "void", None) => return None,
        (1, _, None) if member.optional || member.conditional => {
            (format!("Option<In<'a, {element}>>"), format!("In::optional(self.{field})"))
        }
        (1, _, None) => (format!("In<'a, {element}>"), format!("In::new(&*self.{field})")),
        _ => return None,
    };
    let safety =
        if member.conditional && (member.pointers > 0 || registry.is_handle(&member.base)) { "unsafe" } else { "" };
    Some(format!("pub {safety} fn {name}(self) -> {returns} {{ unsafe {{ {body} }} }}"))
}
