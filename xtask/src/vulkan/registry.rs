//! The parts of `vk.xml` that the generators read, for the `vulkan` API only.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use roxmltree::{Document, Node};

/// A command's parameter or a structure's member.
#[derive(Clone)]
pub struct Declaration {
    pub name: String,
    /// The type, without pointers or array bounds.
    pub base: String,
    pub pointers: usize,
    pub is_const: bool,
    /// The bound of a fixed array: a number or an API constant.
    pub bound: Option<String>,
    /// What counts the elements behind the pointer.
    pub length: Option<String>,
    /// What gives the bytes from one element to the next, if they may lie apart.
    pub stride: Option<String>,
    pub optional: bool,
    /// Whether it is valid only under conditions that the registry does not state.
    pub conditional: bool,
    /// The member of an older structure that this one repeats, as `Structure::member`.
    pub repeats: Option<String>,
}

pub struct Command {
    pub returns: String,
    pub parameters: Vec<Declaration>,
    /// Whether it records work for the GPU, and not only state.
    pub acts: bool,
}

pub struct Structure {
    /// The name of its `VkStructureType`, if it has one.
    pub tag: Option<String>,
    pub extends: Vec<String>,
    /// Without `sType` and `pNext`.
    pub members: Vec<Declaration>,
}

/// One `<require>` block.
pub struct Requirement {
    pub depends: Option<String>,
    pub commands: Vec<String>,
    pub types: Vec<String>,
    pub enumerants: Vec<String>,
}

/// A named number.
pub struct Enumerant {
    /// The type to which a version or an extension adds it.
    pub extends: Option<String>,
    pub value: i64,
}

pub struct Version {
    pub minor: u32,
    pub requirements: Vec<Requirement>,
}

pub struct Extension {
    pub for_instance: bool,
    pub revision: u32,
    pub depends: Option<String>,
    pub requirements: Vec<Requirement>,
}

#[derive(Default)]
pub struct Registry {
    pub commands: BTreeMap<String, Command>,
    pub structures: BTreeMap<String, Structure>,
    /// With the name of each one's `VkObjectType`.
    pub handles: BTreeMap<String, String>,
    /// Second names of commands and types.
    pub aliases: BTreeMap<String, String>,
    pub enumerants: BTreeMap<String, Enumerant>,
    pub versions: Vec<Version>,
    pub extensions: BTreeMap<String, Extension>,
}

impl Registry {
    pub fn parse(xml: &str) -> Result<Self> {
        let document = Document::parse(xml)?;
        let root = document.root_element();
        let mut registry = Self::default();
        let grouped = |group, tag| children(root, group).flat_map(move |node| children(node, tag));
        for node in grouped("types", "type").chain(grouped("commands", "command")) {
            registry.define(node)?;
        }
        for node in children(root, "feature") {
            let number = attribute(node, "number")?;
            let minor = number.trim_start_matches("1.").parse().context("bad version number")?;
            registry.versions.push(Version { minor, requirements: requirements(node) });
        }
        for node in grouped("extensions", "extension").filter(|node| lists_vulkan(node.attribute("supported"))) {
            registry.extensions.insert(attribute(node, "name")?.to_owned(), extension(node)?);
        }
        registry.enumerants =
            root.descendants().filter(|node| node.has_tag_name("enum")).filter_map(enumerant).collect();
        Ok(registry)
    }

    /// The name under which a command or type is defined.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases.get(name).map_or(name, |target| self.canonical(target))
    }

    pub fn structure(&self, name: &str) -> Option<&Structure> {
        self.structures.get(self.canonical(name))
    }

    pub fn is_handle(&self, name: &str) -> bool {
        self.handles.contains_key(self.canonical(name))
    }

    fn define(&mut self, node: Node) -> Result<()> {
        if let Some(target) = node.attribute("alias") {
            self.aliases.insert(attribute(node, "name")?.to_owned(), target.to_owned());
        } else if let Some(prototype) = children(node, "proto").next().filter(|_| node.has_tag_name("command")) {
            let Declaration { name, base, .. } = declaration(prototype)?;
            let parameters = children(node, "param").map(declaration).collect::<Result<_>>()?;
            // Commands on events write or wait, so they too can fault or hang.
            let acts = node.attribute("tasks").is_some_and(|tasks| {
                tasks.contains("action") || tasks.contains("indirection") || name.contains("Event")
            });
            self.commands.insert(name, Command { returns: base, parameters, acts });
        } else if node.attribute("category") == Some("handle") {
            self.handles.insert(child_text(node, "name")?.to_owned(), attribute(node, "objtypeenum")?.to_owned());
        } else if node.attribute("category") == Some("struct") {
            let tag = children(node, "member").find_map(|member| member.attribute("values")).map(str::to_owned);
            let header = if tag.is_some() { 2 } else { 0 };
            let members = children(node, "member").skip(header).map(declaration).collect::<Result<_>>()?;
            let extends = node.attribute("structextends").unwrap_or("").split(',').map(str::to_owned).collect();
            self.structures.insert(attribute(node, "name")?.to_owned(), Structure { tag, extends, members });
        }
        Ok(())
    }
}

fn lists_vulkan(apis: Option<&str>) -> bool {
    apis.is_none_or(|apis| apis.split(',').any(|api| api == "vulkan"))
}

fn children<'a, 'x>(node: Node<'a, 'x>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children().filter(move |child| child.has_tag_name(tag) && lists_vulkan(child.attribute("api")))
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Result<&'a str> {
    node.attribute(name).with_context(|| format!("<{}> has no {name}", node.tag_name().name()))
}

fn child_text<'a>(node: Node<'a, '_>, tag: &'static str) -> Result<&'a str> {
    let text = children(node, tag).next().and_then(|child| child.text());
    text.with_context(|| format!("<{}> has no <{tag}>", node.tag_name().name()))
}

fn declaration(node: Node) -> Result<Declaration> {
    let code: String =
        node.children().filter(|part| !part.has_tag_name("comment")).filter_map(|part| part.text()).collect();
    let first = |name| node.attribute(name).and_then(|list| list.split(',').next());
    Ok(Declaration {
        name: child_text(node, "name")?.to_owned(),
        base: child_text(node, "type")?.to_owned(),
        pointers: code.matches('*').count(),
        is_const: code.starts_with("const"),
        bound: code.split(['[', ']']).nth(1).map(str::to_owned),
        length: first("altlen").or(first("len")).map(str::to_owned),
        stride: first("stride").map(str::to_owned),
        optional: first("optional") == Some("true"),
        conditional: node.has_attribute("noautovalidity"),
        repeats: children(node, "name").find_map(|name| name.attribute("alias")).map(str::to_owned),
    })
}

fn requirements(node: Node) -> Vec<Requirement> {
    let names =
        |block, tag| children(block, tag).filter_map(|item| item.attribute("name")).map(str::to_owned).collect();
    children(node, "require")
        .map(|block| Requirement {
            depends: block.attribute("depends").map(str::to_owned),
            commands: names(block, "command"),
            types: names(block, "type"),
            enumerants: names(block, "enum"),
        })
        .collect()
}

fn extension(node: Node) -> Result<Extension> {
    let is_revision = |item: &Node| item.attribute("name").is_some_and(|name| name.ends_with("_SPEC_VERSION"));
    let revision = node.descendants().filter(is_revision).find_map(|item| item.attribute("value"));
    Ok(Extension {
        for_instance: node.attribute("type") == Some("instance"),
        revision: revision.context("an extension has no revision")?.parse()?,
        depends: node.attribute("depends").map(str::to_owned),
        requirements: requirements(node),
    })
}

/// The name and value that `node` defines, unless it only refers to one or its value is not an integer.
fn enumerant(node: Node) -> Option<(String, Enumerant)> {
    let number = |node: Node, name| node.attribute(name)?.parse::<i64>().ok();
    let value = match (number(node, "offset"), number(node, "bitpos")) {
        (Some(offset), _) => {
            let extension = number(node, "extnumber").or_else(|| number(node.ancestors().nth(2)?, "number"))?;
            let sign = if node.has_attribute("dir") { -1 } else { 1 };
            sign * (1_000_000_000 + (extension - 1) * 1000 + offset)
        }
        (None, Some(bit)) => 1 << bit,
        (None, None) => number(node, "value")?,
    };
    let extends = node.attribute("extends").map(str::to_owned);
    Some((node.attribute("name")?.to_owned(), Enumerant { extends, value }))
}
