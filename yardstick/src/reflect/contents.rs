//! What a shader expects to find in its buffers and images.

use std::ops::Range;

use spirv::{Dim, ImageFormat};

use super::Scalar;

pub enum Contents {
    Block(Data),
    Image(ImageType),
}

impl Contents {
    pub fn block(&self) -> Option<&Data> {
        if let Contents::Block(data) = self { Some(data) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct ImageType {
    pub scalar: Scalar,
    pub dim: Dim,
    pub is_depth: bool,
    pub is_arrayed: bool,
    pub format: ImageFormat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Half,
    Float,
    /// A byte that stands for a fraction.
    Unorm,
    /// Of so many bytes.
    Integer(u32),
}

impl Number {
    pub fn bytes(self) -> u32 {
        match self {
            Number::Half => 2,
            Number::Float => 4,
            Number::Unorm => 1,
            Number::Integer(bytes) => bytes,
        }
    }
}

/// A type with its layout. Offsets and strides are in bytes.
pub enum Data {
    Number(Number),
    /// `size` counts the vectors in memory, then the numbers in each.
    Matrix {
        number: Number,
        size: [u32; 2],
        stride: u32,
    },
    /// Also a vector. Without a length, it fills the rest of its buffer.
    Array {
        element: Box<Data>,
        stride: u32,
        length: Option<u32>,
    },
    Struct(Vec<(u32, Data)>),
}

/// One number of a [`Data`].
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u32,
    pub number: Number,
    /// In a matrix, whether it is on the diagonal.
    pub is_diagonal: Option<bool>,
}

impl Field {
    pub fn place(&self) -> Range<usize> {
        self.offset as usize..(self.offset + self.number.bytes()) as usize
    }
}

impl Data {
    /// Adds the numbers that end before `limit`, for a value that starts at `offset`.
    pub fn list_fields(&self, offset: u32, limit: u32, fields: &mut Vec<Field>) {
        let mut add = |offset: u32, number: Number, is_diagonal| {
            fields.extend((offset + number.bytes() <= limit).then_some(Field { offset, number, is_diagonal }));
        };
        match *self {
            Data::Number(number) => add(offset, number, None),
            Data::Matrix { number, size: [vectors, numbers], stride } => {
                for (vector, index) in (0..vectors).flat_map(|vector| (0..numbers).map(move |index| (vector, index))) {
                    add(offset + vector * stride + index * number.bytes(), number, Some(vector == index));
                }
            }
            Data::Array { ref element, stride, length } => {
                let starts = (offset..limit).step_by(stride.max(1) as usize).take(length.unwrap_or(limit) as usize);
                starts.for_each(|start| element.list_fields(start, limit, fields));
            }
            Data::Struct(ref members) => {
                members.iter().for_each(|(start, member)| member.list_fields(offset + start, limit, fields));
            }
        }
    }
}
