//! Barycentrics: the hardware's i and j at any spot of a pixel, and the weights of a primitive's own three vertices.

use ochre_ir::abi::UserData;
use ochre_ir::{Builder, Convert, Float, FloatOp, Input, Interpolation, Spot, Topology, Value};

use super::{FIRST_LINEAR, Fragment, PULL_MODEL};

/// A value that is linear across the screen.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    centre: Value,
    /// Along x and y.
    slopes: [Value; 2],
}

impl Plane {
    fn at(self, b: &mut Builder, offset: [Value; 2]) -> Value {
        (0..2).fold(self.centre, |sum, axis| b.float(FloatOp::Fma, Float::F32, &[self.slopes[axis], offset[axis], sum]))
    }
}

impl Fragment<'_> {
    /// The input that holds i and j, or from which they are worked out.
    pub(super) fn barycentrics_bit(&self, how: Interpolation, spot: Spot) -> u32 {
        let spot = match spot {
            Spot::AtSample | Spot::AtOffset if how == Interpolation::Perspective => return PULL_MODEL,
            Spot::AtSample | Spot::AtOffset => Spot::Center,
            _ if self.state.sample_shading => Spot::Sample,
            _ => spot,
        };
        spot as u32 + if how == Interpolation::Linear { FIRST_LINEAR } else { 0 }
    }

    /// Those of i and j, or with perspective those of i/w, j/w and 1/w. Every lane of a quad must be running.
    pub(super) fn measure_planes(&self, b: &mut Builder, how: Interpolation) -> Vec<Plane> {
        let bit = self.barycentrics_bit(how, Spot::AtOffset);
        let plane = |offset| {
            let centre = b.input(self.register(bit, offset));
            Plane { centre, slopes: [0, 1].map(|axis| b.derivative(centre, axis, false)) }
        };
        (0..super::INPUT_REGISTERS[bit as usize]).map(plane).collect()
    }

    pub(super) fn barycentrics(&self, b: &mut Builder, how: Interpolation, spot: Spot, operands: &[Value]) -> Value {
        let offset = match *operands {
            [] => {
                let given = [0, 1].map(|offset| b.input(self.register(self.barycentrics_bit(how, spot), offset)));
                return b.tuple(&given);
            }
            [sample] => sample_offset(b, sample),
            _ => [operands[0], operands[1]],
        };
        let planes = &self.planes[how as usize];
        let mut weights = [0, 1].map(|index| planes[index].at(b, offset));
        if let Some(inverse_w) = planes.get(2).map(|plane| plane.at(b, offset)) {
            let w = b.float(FloatOp::Rcp, Float::F32, &[inverse_w]);
            weights = weights.map(|weight| b.fmul(Float::F32, weight, w));
        }
        b.tuple(&weights)
    }

    /// The weight of the primitive's vertex number `vertex`, in the order in which the application gave them.
    pub(super) fn vertex_weight(&self, b: &mut Builder, barycentrics: Value, vertex: u8) -> Value {
        let ([i, j], vertex) = (b.split(barycentrics), usize::from(vertex % 3));
        let [zero, one] = [0.0, 1.0].map(|number| b.float_constant(Float::F32, number));
        // A line may advance i or j.
        let sum = b.fadd(Float::F32, i, j);
        let rest = b.fsub(Float::F32, one, sum);

        let (lane, rotations) = (b.input(Input::LaneId), b.input(Input::Rotations));
        let (half, turned) = (b.field(lane, 1, 5, false), |turns: usize| [rest, i, j][(vertex + turns) % 3]);
        let position = b.and(half, !1);
        let turns = b.field(rotations, position, 2, false);
        let of_triangle = [1, 2].into_iter().fold(turned(0), |otherwise, count| {
            let is_count = b.equal(turns, count as u32);
            b.select(is_count, turned(count), otherwise)
        });

        let corners = match self.state.topology {
            Some(topology) => b.word(topology.vertices().into()),
            None => b.user_data(UserData::PrimitiveVertices),
        };
        let others = [(Topology::Points, [one, zero, zero]), (Topology::Lines, [rest, sum, zero])];
        others.into_iter().fold(of_triangle, |otherwise, (topology, weights)| {
            let is_it = b.equal(corners, u32::from(topology.vertices()));
            b.select(is_it, weights[vertex], otherwise)
        })
    }
}

fn sample_offset(b: &mut Builder, sample: Value) -> [Value; 2] {
    let [first_four, last_four] = [0, 1].map(|word| b.user_data(UserData::SampleLocations(word)));
    let (is_early, place) = (b.lt_u(sample, 4), b.and(sample, 3));
    let (four, start) = (b.select(is_early, first_four, last_four), b.mul(place, 8));
    let own = b.field(four, start, 8, false);
    [0, 4].map(|position| {
        let sixteenths = b.field(own, position, 4, true);
        let (sixteenths, unit) = (b.convert(Convert::S32ToF32, &[sixteenths]), b.float_constant(Float::F32, 0.0625));
        b.fmul(Float::F32, sixteenths, unit)
    })
}
