//! The geometry of cube faces. Face coordinates here run from -1 to 1.

/// For each face: the axes along s, along t and out of the cube, each with its sign.
const FACES: [[(usize, f32); 3]; 6] = [
    [(2, -1.0), (1, -1.0), (0, 1.0)],
    [(2, 1.0), (1, -1.0), (0, -1.0)],
    [(0, 1.0), (2, 1.0), (1, 1.0)],
    [(0, 1.0), (2, -1.0), (1, -1.0)],
    [(0, 1.0), (1, -1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0), (2, -1.0)],
];

/// The face that a sampler's z coordinate names.
#[inline(always)]
pub fn face(z: f32) -> u32 {
    (z as i32 & 7).min(5) as u32
}

pub fn direction(face: u32, [s, t]: [f32; 2]) -> [f32; 3] {
    let mut direction = [0.0; 3];
    FACES[face as usize].iter().zip([s, t, 1.0]).for_each(|(&(axis, sign), value)| direction[axis] = sign * value);
    direction
}

/// Where a direction meets the plane of a face.
pub fn project(face: u32, direction: [f32; 3]) -> [f32; 2] {
    let [s, t, out] = FACES[face as usize].map(|(axis, sign)| sign * direction[axis]);
    [s, t].map(|value| value / out.max(f32::EPSILON))
}

/// The face and position of a texel that may lie just over an edge. `None` beyond a corner, where there is no texel.
pub fn wrap(face: u32, position: [i32; 2], size: u32) -> Option<(u32, [u32; 2])> {
    match position.map(|coordinate| (coordinate as u32) < size) {
        [true, true] => return Some((face, position.map(|coordinate| coordinate as u32))),
        [false, false] => return None,
        _ => {}
    }
    // A hair past the edge picks the next face without moving along it.
    let centre = |coordinate: i32| ((2.0 * coordinate as f32 + 1.0) / size as f32 - 1.0).clamp(-1.000_01, 1.000_01);
    let direction = direction(face, position.map(centre));
    let face = (0..6).find(|&face| FACES[face as usize][2].1 * direction[face as usize / 2] > 1.0)?;
    Some((face, project(face, direction).map(|value| (((value + 1.0) / 2.0 * size as f32) as u32).min(size - 1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_lead_to_the_neighbouring_face() {
        assert_eq!(wrap(4, [8, 2], 8), Some((0, [0, 2])));
        assert_eq!(wrap(0, [1, -1], 8), Some((2, [7, 6])));
        assert_eq!(wrap(0, [-1, -1], 8), None);
    }
}
