//! Generates a C entry point for each command, and the table that finds it by name.
//!
//! An entry point catches panics and hands the driver's function its parameters in order, with these changes:
//!
//! | In C | For the driver |
//! |---|---|
//! | handle | `&T`, `&mut T`, `Option<&T>` or the handle itself, as the function asks |
//! | `const T*` | `In<T>`, or `Option<In<T>>` |
//! | count and array | one slice, as `In<[T]>` if it holds pointers or handles |
//! | count, array and stride | an iterator |
//! | count pointer and array | `Enumeration<T>` |
//! | `T*` | `Out<T>` or `Option<Out<T>>` if it can have a chain, else `&mut T` |
//! | allocator and one new handle | the function returns the object; only a parent of others gets the allocator |
//!
//! Commands that destroy an object need no function. Any other command without one reports that it is not supported.

use anyhow::{Result, ensure};

use super::accessors::needs_trust;
use super::driver::Driver;
use super::names::{base_type, member_type, snake_case, variant};
use super::registry::{Command, Declaration, Registry};
use super::scope::{Provider, Scope};

/// Objects that allocate others with the callbacks that they were created with.
const PARENTS: [&str; 4] = ["VkInstance", "VkDevice", "VkCommandPool", "VkDescriptorPool"];

pub fn generate(scope: &Scope, driver: &Driver) -> Result<String> {
    let registry = scope.registry;
    let mut canonical: Vec<_> = scope.commands.keys().map(|name| registry.canonical(name)).collect();
    canonical.sort();
    canonical.dedup();
    for name in driver.functions.keys() {
        ensure!(canonical.contains(&name.as_str()), "{name} is not the main name of a command that the driver reports");
    }
    let mut code = String::from(
        "//! The C entry points. Each relies on its caller to follow the specification's valid usage rules.\n
        #![allow(non_snake_case, unused_unsafe, unused_variables, clippy::undocumented_unsafe_blocks)]\n
        use std::ffi::{c_char, c_void};\n
        use super::extensions::Extension;
        use super::vk;
        use crate::boundary::{self, Enumeration, In, Out};
        use crate::lookup::{Entry, Level, Provider};
        use crate::object::{self, Allocator};\n
        /// Sorted by name.
        pub const ENTRIES: &[Entry] = &[",
    );
    for (name, providers) in &scope.commands {
        let function = registry.canonical(name);
        let level = match registry.commands[function].parameters[0].base.as_str() {
            "VkInstance" if function != "vkGetInstanceProcAddr" => "Instance",
            "VkPhysicalDevice" => "PhysicalDevice",
            "VkDevice" | "VkQueue" | "VkCommandBuffer" => "Device",
            _ => "Global",
        };
        let spell = |provider: &Provider| match provider {
            Provider::Version(minor) => format!("Provider::Version({minor}),"),
            Provider::Extension(name) => format!("Provider::Extension(Extension::{}),", variant(name)),
        };
        let providers: String = providers.iter().map(spell).collect();
        code += &format!("Entry::new(\"{name}\", {function} as _, Level::{level}, &[{providers}]),");
    }
    code += "];\n\n";
    for name in canonical {
        code += &entry_point(registry, driver, name, &registry.commands[name]);
    }
    Ok(code)
}

fn entry_point(registry: &Registry, driver: &Driver, name: &str, command: &Command) -> String {
    let declare = |parameter: &Declaration| {
        let pointer = if parameter.bound.is_some() { "*const " } else { "" };
        format!("{}: {pointer}{},", snake_case(&parameter.name), member_type(registry, parameter))
    };
    let parameters: String = command.parameters.iter().map(declare).collect();
    let returns = match command.returns.as_str() {
        "void" => String::new(),
        other => format!("-> {}", base_type(registry, other)),
    };
    let records = name.starts_with("vkCmd");
    let body = match (driver.functions.get(name), destroyed(name, command)) {
        (Some(function), _) => call(registry, function, command),
        (None, Some(object)) if driver.objects.contains(&object.base) => {
            format!("object::destroy({}, {})", snake_case(&object.name), allocator(registry, command))
        }
        // No such object can exist, so the handle is null.
        (None, Some(_)) => "()".to_owned(),
        (None, None) if records => format!("boundary::refuse_recording(command_buffer, \"{name}\")"),
        (None, None) if command.returns == "VkResult" => format!("boundary::refuse::<crate::Result>(\"{name}\")"),
        (None, None) => format!("boundary::refuse::<{}>(\"{name}\")", returns.strip_prefix("-> ").unwrap_or("()")),
    };
    let guarded = match body.as_str() {
        "()" => String::new(),
        _ if command.acts => format!("unsafe {{ boundary::guard_action(command_buffer, \"{name}\", || {body}) }}"),
        _ if records => format!("unsafe {{ boundary::guard_recording(command_buffer, || {body}) }}"),
        _ => format!("boundary::guard(|| unsafe {{ {body} }})"),
    };
    format!("unsafe extern \"system\" fn {name}({parameters}) {returns} {{ {guarded} }}\n\n")
}

fn is_allocator(parameter: &Declaration) -> bool {
    parameter.base == "VkAllocationCallbacks"
}

/// The command's own callbacks, or else those of the instance or device that it is called on.
fn allocator(registry: &Registry, command: &Command) -> String {
    match &command.parameters[0] {
        parent if registry.is_handle(&parent.base) => {
            format!("Allocator::new(p_allocator).or_inherited({})", snake_case(&parent.name))
        }
        _ => "Allocator::new(p_allocator)".to_owned(),
    }
}

/// The object that the command destroys, if it is such a command.
fn destroyed<'a>(name: &str, command: &'a Command) -> Option<&'a Declaration> {
    let [.., object, last] = command.parameters.as_slice() else { return None };
    (is_allocator(last) && (name.starts_with("vkDestroy") || name.starts_with("vkFree"))).then_some(object)
}

fn call(registry: &Registry, function: &str, command: &Command) -> String {
    let is_one_handle = |output: &Declaration| output.length.is_none() && registry.is_handle(&output.base);
    let (parameters, created) = match command.parameters.as_slice() {
        [inputs @ .., handle] if handle.pointers > 0 && PARENTS.contains(&handle.base.as_str()) => {
            (inputs, Some(handle))
        }
        [inputs @ .., allocator, handle] if is_allocator(allocator) && is_one_handle(handle) => (inputs, Some(handle)),
        all => (all, None),
    };
    let shapes = || parameters.iter().flat_map(|array| array.length.iter().chain(&array.stride));
    let is_count = |count: &Declaration| shapes().any(|name| *name == count.name);
    let convert = |it| if is_allocator(it) { allocator(registry, command) } else { argument(registry, it) };
    let arguments: Vec<_> = parameters.iter().filter(|it| !is_count(it)).map(convert).collect();
    let call = format!("{function}({})", arguments.join(","));
    match created {
        Some(handle) => {
            format!(
                "object::create_with(|| {call}, {}, &mut *{})",
                allocator(registry, command),
                snake_case(&handle.name)
            )
        }
        None => call,
    }
}

fn argument(registry: &Registry, parameter: &Declaration) -> String {
    let name = snake_case(&parameter.name);
    let base = parameter.base.as_str();
    let pointer = if base == "void" { format!("{name}.cast::<u8>()") } else { name.clone() };
    let count = parameter.length.as_ref().map(|length| match length.split_once("->") {
        Some((structure, member)) => format!("(*{}).{}", snake_case(structure), snake_case(member)),
        None => snake_case(length),
    });
    let chained = registry.structure(base).is_some_and(|structure| structure.tag.is_some());
    match (parameter.pointers, parameter.is_const, count) {
        _ if parameter.bound.is_some() => format!("*{name}"),
        (0, ..) if registry.is_handle(base) => format!("object::from_handle({name})"),
        (0, ..) if base == "VkBool32" => format!("{name} != 0"),
        (0, ..) => name,
        (1, true, _) if base == "char" => format!("boundary::string({name})"),
        // The one count that is a formula gives the words of a sample mask, and the hardware has only one.
        (1, true, Some(count)) if count.contains(' ') => format!("*{name}"),
        (1, true, Some(count)) if parameter.stride.is_some() => format!("boundary::spaced({name}, {count}, stride)"),
        (1, true, Some(count)) if needs_trust(registry, base) => {
            format!("In::new(boundary::slice({name}, {count} as _))")
        }
        (1, true, Some(count)) => format!("boundary::slice({pointer}, {count} as _)"),
        (1, true, None) if base == "void" => pointer,
        (1, true, None) if parameter.optional => format!("In::optional({name})"),
        (1, true, None) => format!("In::new(&*{name})"),
        (1, false, Some(count)) if count.starts_with("p_") => format!("Enumeration::new(&mut *{count}, {pointer})"),
        (1, false, Some(count)) => format!("boundary::slice_mut({pointer}, {count} as _)"),
        (1, false, None) if chained && parameter.optional => format!("{name}.as_mut().map(|out| Out::new(out))"),
        (1, false, None) if chained => format!("Out::new(&mut *{name})"),
        (2, true, Some(count)) => format!("boundary::slice({name}, {count} as _)"),
        _ => format!("&mut *{name}"),
    }
}
