//! One HTML file that steps through a shader's passes, and shows what each changed.
//!
//! Whatever comes from the module reaches the page as JSON, and the script only ever makes text nodes of it. Each
//! pass is a block of its own, which is parsed when it is first shown.

mod diff;
mod listing;

use std::fmt::Display;

use anyhow::Result;
use ochre_compiler::Request;
use ochre_ir::{Named, Observer};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use self::diff::Diff;
use self::listing::Listing;

/// Each pass's name, and the program after it.
#[derive(Default)]
struct Snapshots(Vec<(&'static str, String)>);

impl Observer for Snapshots {
    fn after(&mut self, pass: &'static str, program: &dyn Display) {
        self.0.push((pass, program.to_string()));
    }
}

#[derive(Serialize)]
struct Step<'a> {
    lines: Vec<&'a str>,
    /// Source lines, each with the index of the first line that came from it.
    sources: &'a [(usize, &'a str)],
    diff: &'a Diff,
}

pub fn write(name: &str, request: &Request) -> Result<String> {
    let mut snapshots = Snapshots::default();
    let binary = ochre_compiler::compile_observed(request, &mut snapshots)?;
    let listings: Vec<_> = snapshots.0.par_iter().map(|(_, text)| Listing::parse(text)).collect();
    let diff = |(index, new): (usize, _)| match index {
        0 => Diff::default(),
        _ => Diff::between(&listings[index - 1], new),
    };
    let diffs: Vec<_> = listings.par_iter().enumerate().map(diff).collect();

    let passes = snapshots.0.iter().zip(&listings).zip(&diffs);
    let passes = passes.map(|(((pass, _), listing), diff)| (pass, listing.lines.len(), diff.counts));
    let about = format!("{}, {}, wave{}", request.stage.name(), request.chip, binary.wave_size.lanes());
    let mut data = block(
        "summary",
        &json!({
            "name": name,
            "entry": request.entry,
            "about": about,
            "passes": Vec::from_iter(passes),
            "statistics": Vec::from_iter(binary.statistics.iter().map(|it| (it.name, it.value, it.description))),
        }),
    )?;
    for (index, (listing, diff)) in listings.iter().zip(&diffs).enumerate() {
        let lines = listing.lines.iter().map(|line| line.text).collect();
        data += &block(&format!("step-{index}"), &Step { lines, sources: &listing.sources, diff })?;
    }
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    Ok(format!(include_str!("page.html"), style = style, data = data, script = script))
}

/// Without a `<`, nothing in the data can end its element.
fn block(id: &str, data: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n"))
}
