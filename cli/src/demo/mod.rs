//! `ochre demo`: each demo draws a picture on the GPU and on the CPU, and the two must agree.

pub mod fractal;
mod graph;
pub mod knot;
pub mod rays;

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ochre_client::{Driver, Gpu};

use crate::say;

/// Red, green, blue and alpha.
pub type Pixel = [u8; 4];

#[derive(clap::Args)]
pub struct Options {
    /// The demo to run.
    #[arg(value_enum, ignore_case = true, default_value = "compute")]
    demo: Demo,
    /// Where to write the picture.
    #[arg(short, long, default_value = "ochre-demo.png")]
    output: PathBuf,
    /// The picture's width in pixels. Its height is five eighths of that.
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(8..=8192))]
    width: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Demo {
    /// A Julia set, coloured by its own histogram in three compute passes.
    Compute,
    /// A knot of meshlets, which a task shader culls and a mesh shader draws.
    Mesh,
    /// An execution graph: recursive subdivision that ends in mesh nodes.
    Graph,
    /// Path-traced spheres, with all six ray-tracing stages.
    Rays,
}

impl Demo {
    pub fn on_gpu(self, gpu: &Gpu, size: [u32; 2]) -> Result<Vec<Pixel>> {
        match self {
            Self::Compute => fractal::on_gpu(gpu, size),
            Self::Mesh => knot::on_gpu(gpu, size),
            Self::Graph => graph::on_gpu(gpu, size),
            Self::Rays => rays::on_gpu(gpu, size),
        }
    }

    /// Compares a picture with the CPU's, and says so if they agree.
    pub fn check(self, picture: &[Pixel], size: [u32; 2]) -> Result<()> {
        let expected = match self {
            Self::Compute => fractal::on_cpu(size),
            Self::Mesh => knot::on_cpu(size),
            Self::Graph => graph::on_cpu(size),
            Self::Rays => return rays::check(picture, &rays::on_cpu(size)),
        };
        let wrong = picture.iter().zip(&expected).filter(|(drawn, expected)| drawn != expected).count();
        ensure!(wrong == 0, "{wrong} of {} pixels differ from the CPU's", expected.len());
        say!("Checked: all {} pixels equal the CPU's", expected.len())
    }
}

pub fn run(options: &Options) -> Result<()> {
    let size @ [width, height] = [options.width, options.width * 5 / 8];
    let gpu = Gpu::open(Driver::Ochre).context("cannot open the device")?;
    say!("Device:  {}", gpu.name())?;

    let start = Instant::now();
    let (picture, elapsed) = (options.demo.on_gpu(&gpu, size)?, start.elapsed());
    say!("Drew:    {width} x {height} pixels in {:.2} s, compiling included", elapsed.as_secs_f64())?;
    write_png(&options.output, size, &picture).with_context(|| format!("cannot write {}", options.output.display()))?;
    say!("Wrote:   {}", options.output.display())?;
    options.demo.check(&picture, size)
}

fn write_png(path: &Path, [width, height]: [u32; 2], pixels: &[Pixel]) -> Result<()> {
    let mut encoder = png::Encoder::new(BufWriter::new(File::create(path)?), width, height);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    Ok(writer.finish()?)
}
