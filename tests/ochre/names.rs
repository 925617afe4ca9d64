//! Whatever an object, an entry point or a node is called, its name stays text: in file names, Graphviz and reports.

use std::ffi::{CStr, CString};

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, Gpu};

use super::graphs::{link, thread};
use super::losses::name;
use crate::objects::shader_module;
use crate::suite::pipelines::constant;
use crate::support::{gpu, in_child};

/// Each has a part that starts with `EVIL`, which is where it would take effect.
fn hostile_names() -> Vec<CString> {
    let names: [&[u8]; _] = [
        b"../../EVIL",
        b"/EVIL",
        b"..",
        b"a\"]\nEVIL [label=\"",
        b"trailing\\",
        b"\x1b[2J\r\x07\nEVIL",
        b"&lt;\\N<b>%s{}$(EVIL);",
        b"\xff\xfe\nEVIL",
        "\u{202e}\u{2028}EVIL".as_bytes(),
        &[b'x'; 70_000],
    ];
    names.map(|name| CString::new(name).unwrap()).into()
}

/// Makes a pipeline from a module that is called `label`, and whose entry point is called `entry`.
pub fn create(gpu: &Gpu, label: &CStr, entry: &CStr, asked: &CStr) -> Result<()> {
    let escaped = entry.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
    let spirv = ochre_spirv_asm::assemble(&constant().text().replace("\"main\"", &format!("\"{escaped}\"")))?;
    let module = shader_module(gpu, &spirv)?;
    name(gpu, module, label)?;
    unsafe {
        let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(asked);
        let layout = gpu.pipeline_layout(&[gpu.storage_layout(1)?])?;
        let info = vk::ComputePipelineCreateInfo::default().stage(stage.module(module)).layout(layout);
        let pipelines = gpu.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
        gpu.device.destroy_pipeline(pipelines.map_err(|(_, error)| error)?[0], None);
    }
    Ok(())
}

fn assert_plain(text: &str) {
    for line in text.split('\n') {
        let is_plain = !line.contains(|c: char| c.is_control() && c != '\t' || "\u{202e}\u{2028}".contains(c));
        assert!(is_plain && !line.starts_with("EVIL"), "{line:?}");
    }
}

#[test]
fn names_stay_plain_text() -> Result<()> {
    let body = || {
        let (gpu, node) = (gpu()?, thread());
        for hostile in &hostile_names() {
            create(&gpu, hostile, c"main", c"main")?;
            assert_eq!(create(&gpu, c"", hostile, hostile).is_ok(), hostile.to_str().is_ok());
            assert!(create(&gpu, c"", hostile, c"main").is_err() && create(&gpu, c"", c"main", hostile).is_err());
            gpu.run(Family::Compute, |commands| name(&gpu, commands.handle, hostile).unwrap())?;
            link(&gpu, &[(hostile, 0, &node)])?;
            assert!(link(&gpu, &[(hostile, 0, &node), (hostile, 0, &node)]).is_err());
            assert!(link(&gpu, &[(hostile, 0, &node.clone().mode("OutputVertices 9999"))]).is_err());
        }
        Ok(())
    };
    let outer = tempfile::tempdir()?;
    let folder = outer.path().join("deep/dumps");
    let variables = [("OCHRE_DUMP", "spirv,translate,isa,pm4,graph"), ("OCHRE_DUMP_DIR", &folder.to_string_lossy())];
    in_child(&variables, body, |output| {
        assert_plain(output);
        assert!(!output.contains("cannot write"), "{output}");
        let count = |path: &std::path::Path| path.read_dir().unwrap().count();
        assert_eq!([count(outer.path()), count(&outer.path().join("deep"))], [1, 1]);
        let mut graphs = 0;
        for entry in folder.read_dir().unwrap().map(Result::unwrap) {
            let (name, text) =
                (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap());
            assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)), "{name}");
            assert_plain(&text);
            if name.ends_with(".dot") {
                // The graph's label and its one node's, each with two quotes that are not escaped.
                let bare = text.replace("\\\\", "").replace("\\\"", "").replace("&amp;", "");
                assert!(bare.matches('"').count() == 4 && !bare.contains("\\N") && !bare.contains('&'), "{text}");
                assert!(text.len() < 4096, "Graphviz refuses very long strings");
                graphs += 1;
            }
        }
        assert_eq!(graphs, hostile_names().len());
    })
}
