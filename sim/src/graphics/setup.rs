//! Primitive setup: turns points, lines, triangles and rectangles into shapes, after clipping and face culling.

use ochre_hw::regs::*;
use smallvec::SmallVec;

use super::clip::{Clipper, Corner};
use super::meshlet::{Meshlet, Primitive, Vertex};
use super::rate::Combiners;
use super::shape::{Outline, PIXEL, Plane, Point, Shape, Source, Stipple, signed_area};
use super::viewport::{Projected, Viewport, snap};
use crate::fault::{Result, ensure};
use crate::registers::Registers;

pub struct Setup {
    kind: OutputPrimitive,
    clipper: Clipper,
    combiners: Combiners,
    mode: PaSuScModeCntl,
    /// Read when first used, as a driver writes only those that it has.
    viewports: [Option<Viewport>; 16],
    /// How far along its pattern the last line ended, in pixels.
    stipple_travelled: f64,
}

/// One primitive on its way through setup.
struct Work<'a> {
    registers: &'a Registers,
    vertices: [Vertex; 3],
    viewport: Viewport,
    source: Source,
    depth_bias: f64,
    shapes: &'a mut Vec<Shape>,
}

impl Setup {
    pub fn new(registers: &Registers) -> Result<Self> {
        let conservative = registers.or_zero::<PaScConservativeRasterizationCntl>();
        ensure!(
            !conservative.over_rast_enable && !conservative.under_rast_enable,
            "conservative rasterisation is not modelled"
        );
        ensure!(registers.get::<PaScCliprectRule>()?.rule == 0xffff, "clip rectangles are not modelled");
        ensure!(registers.or_zero::<PaScWindowOffset>().bits() == 0, "a window offset is not modelled");
        let snapping = PaSuVtxCntl { pix_center: true, round_mode: 2, quant_mode: 5 };
        ensure!(registers.get::<PaSuVtxCntl>()? == snapping, "only PA_SU_VTX_CNTL {snapping} is modelled");
        Ok(Self {
            kind: registers.get::<VgtGsOutPrimType>()?.primitive,
            clipper: Clipper::new(registers)?,
            combiners: Combiners::new(registers)?,
            mode: registers.get()?,
            viewports: [None; _],
            stipple_travelled: 0.0,
        })
    }

    /// Appends the shapes of a meshlet's primitives. Returns how many primitives survived clipping.
    pub fn add(
        &mut self,
        registers: &Registers,
        meshlet: &Meshlet,
        number: usize,
        shapes: &mut Vec<Shape>,
    ) -> Result<u64> {
        let mut survivors = 0;
        for (index, primitive) in meshlet.primitives.iter().enumerate() {
            let vertices = primitive.vertices.map(|vertex| meshlet.vertices[vertex]);
            let slot = &mut self.viewports[primitive.target.viewport as usize];
            let viewport = *slot.insert(slot.map_or_else(|| Viewport::new(registers, primitive.target.viewport), Ok)?);
            let source = Source {
                primitive: [number, index],
                w: [1, 2].map(|corner| vertices[corner].position[3].into()),
                is_front: true,
                is_sprite: false,
                layer: primitive.target.layer,
                rate: self.combiners.rate(primitive.rates),
                depth_range: viewport.depth_range,
            };
            let mut work = Work { registers, vertices, viewport, source, depth_bias: 0.0, shapes };
            survivors += u64::from(self.primitive(&mut work, primitive)?);
        }
        Ok(survivors)
    }

    fn primitive(&mut self, work: &mut Work, primitive: &Primitive) -> Result<bool> {
        let corners = Corner::of(&work.vertices);
        match self.kind {
            OutputPrimitive::RECTANGLES => work.rectangle(corners),
            _ if self.clipper.culls(&work.vertices) => return Ok(false),
            OutputPrimitive::TRIANGLES => return self.triangle(work),
            OutputPrimitive::LINES => return self.line(work, [corners[0], corners[1]], primitive.continues_strip),
            _ => return self.point(work, 0),
        }
        Ok(true)
    }

    fn triangle(&mut self, work: &mut Work) -> Result<bool> {
        let polygon: SmallVec<[_; 8]> =
            self.clipper.triangle(&work.vertices).into_iter().map(|corner| work.viewport.project(corner)).collect();
        let fan = || (2..polygon.len()).map(|last| [polygon[0], polygon[last - 1], polygon[last]]);
        let area = |corners: &[Projected; 3]| signed_area(&corners.map(|corner| corner.point));
        let Some(largest) = fan().max_by_key(|corners| area(corners).abs()) else { return Ok(false) };
        let mode = self.mode;
        work.source.is_front = (area(&largest) > 0) == mode.face;
        let (is_culled, fill, is_biased) = match work.source.is_front {
            true => (mode.cull_front, mode.polymode_front_ptype, mode.poly_offset_front_enable),
            false => (mode.cull_back, mode.polymode_back_ptype, mode.poly_offset_back_enable),
        };
        if is_culled {
            return Ok(true);
        }
        if is_biased && area(&largest) != 0 {
            let farthest = polygon.iter().map(|corner| corner.values[0].abs()).fold(0.0, f64::max);
            work.bias_depth(planes(largest)[0].slope, farthest)?;
        }
        let corners = Corner::of(&work.vertices);
        match fill {
            PolygonMode::POINTS if mode.poly_mode != 0 => {
                (0..3).try_for_each(|corner| self.point(work, corner).map(drop))?
            }
            PolygonMode::LINES if mode.poly_mode != 0 => {
                (0..3).try_for_each(|side| {
                    self.line(work, [corners[side], corners[(side + 1) % 3]], side > 0).map(drop)
                })?;
            }
            // Snapping can fold a sliver of a clipped polygon back over the rest.
            _ => fan().filter(|corners| area(corners).signum() == area(&largest).signum()).for_each(|corners| {
                work.emit(&corners.map(|corner| corner.point), corners[0].point, planes(corners), None);
            }),
        }
        Ok(true)
    }

    fn point(&self, work: &mut Work, vertex: usize) -> Result<bool> {
        let (registers, corner) = (work.registers, Corner::of(&work.vertices)[vertex]);
        if !self.clipper.keeps(&corner, &work.vertices) {
            return Ok(false);
        }
        let half_size = if registers.get::<PaClVsOutCntl>()?.use_vtx_point_size {
            let PaSuPointMinmax { min_size, max_size } = registers.get()?;
            [snap(f64::from(work.vertices[vertex].point_size) / 2.0).max(from_12_4(min_size)).min(from_12_4(max_size));
                2]
        } else {
            registers.get::<PaSuPointSize>().map(|size| [size.width, size.height].map(from_12_4))?
        };
        let Projected { point: [x, y], values } = work.viewport.project(corner);
        let mut planes = values.map(|value| Plane { value, slope: [0.0; 2] });
        if self.kind == OutputPrimitive::POINTS {
            let across = half_size.map(|half| values[3] * PIXEL as f64 / (2 * half) as f64);
            planes[1] = Plane { value: values[3] / 2.0, slope: [across[0], 0.0] };
            planes[2] = Plane { value: values[3] / 2.0, slope: [0.0, across[1]] };
            work.source.is_sprite = true;
        }
        self.bias_thin_primitive(work, [0.0; 2], values[0].abs())?;
        work.emit(
            &box_corners([x - half_size[0], y - half_size[1]], [x + half_size[0], y + half_size[1]]),
            [x, y],
            planes,
            None,
        );
        Ok(true)
    }

    fn line(&mut self, work: &mut Work, ends: [Corner; 2], continues_strip: bool) -> Result<bool> {
        let Some(ends) = self.clipper.line(ends, &work.vertices) else { return Ok(false) };
        let (registers, [from, to]) = (work.registers, ends.map(|end| work.viewport.project(end)));
        let delta = [0, 1].map(|axis| (to.point[axis] - from.point[axis]) as f64 / PIXEL as f64);
        if delta == [0.0; 2] {
            return Ok(true);
        }
        let (length, major) = (delta[0].hypot(delta[1]), usize::from(delta[1].abs() > delta[0].abs()));
        let half_width = from_12_4(registers.get::<PaSuLineCntl>()?.width);
        let control = registers.or_zero::<PaScLineCntl>();
        // `progress` is the slope of the fraction of the way along the line.
        let (corners, progress) = if control.perpendicular_endcap_ena {
            let side = [-delta[1], delta[0]].map(|component| (component / length * half_width as f64).round() as i64);
            (band(from.point, to.point, side), delta.map(|component| component / (length * length)))
        } else {
            let [start, end] = [from, to].map(|end| diamond_exit(end.point, delta, major));
            let along = |axis: usize, value: f64| if axis == major { value } else { 0.0 };
            let side = [0, 1].map(|axis| if axis == major { 0 } else { half_width });
            (band(start, end, side), [0, 1].map(|axis| along(axis, 1.0 / delta[major])))
        };
        let ramp = |from: f64, to: f64| Plane { value: from, slope: progress.map(|slope| slope * (to - from)) };
        let planes = [0, 1, 2, 3].map(|index| ramp(from.values[index], to.values[index]));
        let mut stipple = None;
        if registers.get::<PaScModeCntl0>()?.line_stipple_enable {
            let PaScLineStipple { line_pattern, repeat_count, auto_reset_cntl, .. } = registers.get()?;
            let resets = auto_reset_cntl == 1 || (auto_reset_cntl == 2 && !continues_strip);
            let start = if resets { 0.0 } else { self.stipple_travelled };
            self.stipple_travelled = start + if control.perpendicular_endcap_ena { length } else { delta[major].abs() };
            let repeat = f64::from(repeat_count + 1);
            stipple =
                Some(Stipple { pattern: line_pattern, bit: ramp(start / repeat, self.stipple_travelled / repeat) });
        }
        self.bias_thin_primitive(work, planes[0].slope, from.values[0].abs().max(to.values[0].abs()))?;
        work.emit(&corners, from.point, planes, stipple);
        Ok(true)
    }

    /// The edges and corners of a triangle keep the triangle's bias.
    fn bias_thin_primitive(&self, work: &mut Work, slope: [f64; 2], farthest: f64) -> Result<()> {
        let is_biased = self.mode.poly_offset_para_enable && self.kind != OutputPrimitive::TRIANGLES;
        if is_biased { work.bias_depth(slope, farthest) } else { Ok(()) }
    }
}

impl Work<'_> {
    /// Three corners of an upright rectangle, which is neither clipped nor culled.
    fn rectangle(&mut self, corners: [Corner; 3]) {
        let corners = corners.map(|corner| self.viewport.project(corner));
        let extreme = |pick: fn(i64, i64) -> i64| {
            [0, 1].map(|axis| corners.iter().map(|corner| corner.point[axis]).fold(corners[0].point[axis], pick))
        };
        self.emit(&box_corners(extreme(i64::min), extreme(i64::max)), corners[0].point, planes(corners), None);
    }

    fn bias_depth(&mut self, slope: [f64; 2], farthest: f64) -> Result<()> {
        let (registers, face) = (self.registers, u32::from(!self.source.is_front));
        let format = registers.get::<PaSuPolyOffsetDbFmtCntl>()?;
        let exponent = if format.db_is_float_fmt { ((farthest as f32).to_bits() >> 23) as i32 - 127 } else { 0 };
        let constant =
            f64::from(registers.at::<PaSuPolyOffsetOffset>(face)?.value) * 2f64.powi(format.neg_num_db_bits + exponent);
        let scale = f64::from(registers.at::<PaSuPolyOffsetScale>(face)?.value) / 16.0;
        let bias = constant + scale * slope[0].abs().max(slope[1].abs());
        self.depth_bias = match f64::from(registers.get::<PaSuPolyOffsetClamp>()?.value) {
            limit if limit > 0.0 => bias.min(limit),
            limit if limit < 0.0 => bias.max(limit),
            _ => bias,
        };
        Ok(())
    }

    fn emit(
        &mut self,
        points: &[Point],
        origin: Point,
        [depth, perspective @ ..]: [Plane; 4],
        stipple: Option<Stipple>,
    ) {
        let (depth, source) = (Plane { value: depth.value + self.depth_bias, ..depth }, self.source);
        let outline = Outline::new(points, self.viewport.scissor);
        self.shapes.extend(outline.map(|outline| Shape { outline, origin, depth, perspective, stipple, source }));
    }
}

fn from_12_4(size: u32) -> i64 {
    i64::from(size) * PIXEL / 16
}

fn box_corners([left, top]: Point, [right, bottom]: Point) -> [Point; 4] {
    [[left, top], [right, top], [right, bottom], [left, bottom]]
}

/// A segment swept by `side` in both directions.
fn band(from: Point, to: Point, side: Point) -> [Point; 4] {
    [(from, 1), (to, 1), (to, -1), (from, -1)].map(|(end, sign)| [0, 1].map(|axis| end[axis] + sign * side[axis]))
}

/// A thin line lights the pixels whose diamonds it leaves. So an end inside a diamond moves back along the line to
/// that pixel's border, which brings in a first pixel and leaves out a last.
fn diamond_exit(end: Point, delta: [f64; 2], major: usize) -> Point {
    let from_centre = end.map(|coordinate| coordinate.rem_euclid(PIXEL) - PIXEL / 2);
    if from_centre[0].abs() + from_centre[1].abs() >= PIXEL / 2 {
        return end;
    }
    let back = (-from_centre[major] as f64 - (PIXEL / 2) as f64 * delta[major].signum()) / delta[major];
    [0, 1].map(|axis| end[axis] + (back * delta[axis]).round() as i64)
}

/// The planes through three corners, with the first as their origin.
fn planes([a, b, c]: [Projected; 3]) -> [Plane; 4] {
    let [[bx, by], [cx, cy]] =
        [b, c].map(|corner| [0, 1].map(|axis| (corner.point[axis] - a.point[axis]) as f64 / PIXEL as f64));
    let area = bx * cy - cx * by;
    [0, 1, 2, 3].map(|index| {
        let (value, to_b, to_c) =
            (a.values[index], b.values[index] - a.values[index], c.values[index] - a.values[index]);
        Plane { value, slope: [(to_b * cy - to_c * by) / area, (to_c * bx - to_b * cx) / area] }
    })
}
