//! One bar for each figure, to the right of its target if that is met.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Figure;

const ROW_PIXELS: u32 = 22;
/// The axis runs from this many times short of a target to this many times past it.
const REACH: f64 = 8.0;
const MET: RGBColor = RGBColor(204, 119, 34);
const MISSED: RGBColor = RGBColor(130, 130, 130);

pub fn draw(figures: &[Figure], path: &Path) -> Result<()> {
    let area = SVGBackend::new(path, (860, ROW_PIXELS * figures.len() as u32 + 70)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = (ChartBuilder::on(&area).margin(10).margin_left(340).margin_right(30).x_label_area_size(45))
        .build_cartesian_2d(-REACH.log2()..REACH.log2(), -(figures.len() as f64)..0.0)?;
    (chart.configure_mesh().disable_y_mesh().x_max_light_lines(0).x_labels(7).label_style(("sans-serif", 15)))
        .x_label_formatter(&|doublings| doublings.exp2().to_string())
        .x_desc("Times better than the target")
        .draw()?;
    let label_style = TextStyle::from(("sans-serif", 15)).pos(Pos::new(HPos::Right, VPos::Center));
    for (row, figure) in figures.iter().enumerate() {
        let (middle, margin) = (-0.5 - row as f64, figure.margin().clamp(REACH.recip(), REACH));
        let color = if margin >= 1.0 { MET } else { MISSED };
        chart
            .plotting_area()
            .draw(&Rectangle::new([(0.0, middle - 0.35), (margin.log2(), middle + 0.35)], color.filled()))?;
        let (x, y) = chart.backend_coord(&(-REACH.log2(), middle));
        area.draw_text(&format!("{}: {:.2}", figure.what, figure.value), &label_style, (x - 8, y))?;
    }
    Ok(area.present()?)
}
