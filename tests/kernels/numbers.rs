//! Numbers as bits, and the values that are worth trying.

use fastrand::Rng;
use half::f16;

/// How many random rows each function is given. `OCHRE_KERNEL_ROWS` asks for more.
pub fn random_rows() -> usize {
    std::env::var("OCHRE_KERNEL_ROWS").map_or(1500, |rows| rows.trim().parse().expect("OCHRE_KERNEL_ROWS is a number"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    pub bits: u32,
    pub signed: bool,
}

impl Integer {
    pub fn all() -> impl Iterator<Item = Self> {
        [8, 16, 32, 64].into_iter().flat_map(|bits| [false, true].map(|signed| Self { bits, signed }))
    }

    pub fn name(self) -> &'static str {
        ["i8", "i16", "i32", "i64"][self.bits.ilog2() as usize - 3]
    }

    pub fn encode(self, number: i128) -> u64 {
        number as u64 & u64::MAX >> (64 - self.bits)
    }

    pub fn decode(self, bits: u64) -> i128 {
        let raised = bits << (64 - self.bits);
        (if self.signed { i128::from(raised as i64) } else { raised.into() }) >> (64 - self.bits)
    }

    pub fn saturate(self, number: i128) -> i128 {
        let end = 1 << (self.bits - u32::from(self.signed));
        number.clamp(if self.signed { -end } else { 0 }, end - 1)
    }

    /// Often near a power of two, or with a long run of equal bits, where carries and ties happen.
    pub fn draw(self, random: &mut Rng) -> u64 {
        let mut power = || 1i128 << random.u32(..=self.bits);
        let (high, low) = (power(), power());
        let size = match random.u8(..4) {
            0 => high,
            1 => high + low,
            2 => high - low,
            _ => i128::from(random.u64(..)) % high,
        };
        self.encode(if random.bool() { size } else { -size } + random.i128(-1..=1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    F16,
    F32,
    F64,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::F16, Self::F32, Self::F64];

    pub fn name(self) -> &'static str {
        ["f16", "f32", "f64"][self as usize]
    }

    pub fn bits(self) -> u32 {
        16 << self as u32
    }

    pub fn precision(self) -> i32 {
        [11, 24, 53][self as usize]
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The power of two past the largest number.
    pub fn max_exponent(self) -> i32 {
        [16, 128, 1024][self as usize]
    }

    /// Within one step of the nearest.
    pub fn encode(self, number: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f64(number).to_bits().into(),
            Self::F32 => (number as f32).to_bits().into(),
            Self::F64 => number.to_bits(),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    /// The gap between the floats around a number.
    pub fn ulp(self, number: f64) -> f64 {
        let exponent = if number == 0.0 { i32::MIN } else { libm::frexp(number.abs().min(f64::MAX)).1 };
        libm::ldexp(1.0, exponent.clamp(3 - self.max_exponent(), self.max_exponent()) - self.precision())
    }

    pub fn edges(self) -> Vec<u64> {
        let [one, infinity] = [1.0, f64::INFINITY].map(|number| self.encode(number));
        let sizes = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, f64::INFINITY, f64::NAN].map(|number| self.encode(number));
        let neighbours = [1, 1 << (self.precision() - 1), one - 1, one + 1, infinity - 1];
        sizes.into_iter().chain(neighbours).flat_map(|bits| [bits, bits | self.sign()]).collect()
    }

    /// Any bits, a moderate number, or one beside an integer, a half or a power of two.
    pub fn draw(self, random: &mut Rng) -> u64 {
        let sign = if random.bool() { self.sign() } else { 0 };
        let (near, step) = match random.u8(..6) {
            0 => (self.decode(random.u64(..self.encode(f64::INFINITY))), 0),
            1 => (random.f64() * 2.0, 0),
            2 => (random.f64() * f64::from(self.max_exponent()), 0),
            3 => (random.f64() * libm::exp2(random.i32(-30..30).into()), 0),
            4 => (f64::from(random.u8(1..)) / 2.0, random.i64(-1..=1)),
            _ => (Integer { bits: 64, signed: false }.draw(random).max(1) as f64, random.i64(-1..=1)),
        };
        self.encode(near).wrapping_add_signed(step).min(self.encode(f64::INFINITY)) | sign
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Up,
    Down,
}

impl Rounding {
    pub const NAMED: [(Self, &str); 4] =
        [(Self::Nearest, "RTE"), (Self::Zero, "RTZ"), (Self::Up, "RTP"), (Self::Down, "RTN")];

    /// Rounds the sum of an f64 and of something too small to change it.
    pub fn to_float(self, format: Format, near: f64, rest: f64) -> u64 {
        if !near.is_finite() {
            return format.encode(near);
        }
        let size = (near.abs(), if near < 0.0 { -rest } else { rest });
        let mut below = format.encode(size.0) + 1;
        while format.decode(below).is_nan() || (format.decode(below), 0.0) > size {
            below -= 1;
        }
        let is_inexact = (format.decode(below), 0.0) != size;
        let middle = (format.decode(below) + format.ulp(format.decode(below)) / 2.0, 0.0);
        let goes_on = match self {
            Self::Nearest if format == Format::F64 => size.1 < 0.0,
            Self::Nearest => size > middle || size == middle && below % 2 == 1,
            Self::Zero => false,
            Self::Up => is_inexact && near > 0.0,
            Self::Down => is_inexact && near < 0.0,
        };
        (below + u64::from(goes_on)) | if near.is_sign_negative() { format.sign() } else { 0 }
    }
}
