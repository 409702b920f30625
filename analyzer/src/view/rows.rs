//! Typed rows for other programs to query, streamed rather than held.

use crate::Nanos;
use crate::timeline::{GoId, Text};

/// A table's name and columns. Any value may be null.
#[derive(Debug)]
pub struct Schema {
    /// The table's name.
    pub name: &'static str,
    /// Its columns, in order.
    pub columns: &'static [(&'static str, Column)],
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    /// A signed 64-bit integer.
    Int,
    /// A real number.
    Real,
    /// True or false.
    Bool,
    /// UTF-8 text.
    Text,
}

/// One value, of its column's type.
#[derive(Clone, Copy, Debug)]
pub enum Datum<'a> {
    /// For [`Column::Int`].
    Int(i64),
    /// For [`Column::Real`].
    Real(f64),
    /// For [`Column::Bool`].
    Bool(bool),
    /// For [`Column::Text`].
    Text(&'a str),
    /// Unknown, or not applicable.
    Null,
}

/// Takes the rows of one table.
pub trait Rows {
    /// Adds a row, with a value for each column.
    fn push(&mut self, row: &[Datum]);

    /// Whether rows can no longer be written.
    fn has_failed(&self) -> bool;
}

macro_rules! conversions {
    ($($type:ty => |$value:ident| $datum:expr,)*) => {
        $(impl<'a> From<$type> for Datum<'a> {
            #[inline(always)]
            fn from($value: $type) -> Self {
                $datum
            }
        })*
    };
}

conversions! {
    i64 => |number| Self::Int(number),
    u64 => |number| Self::Int(number as i64),
    u32 => |number| Self::Int(number.into()),
    usize => |number| Self::Int(number as i64),
    Nanos => |time| time.0.into(),
    GoId => |id| id.get().into(),
    f64 => |number| Self::Real(number),
    bool => |flag| Self::Bool(flag),
    &'a str => |text| Self::Text(text),
    &'a Text => |text| Self::Text(text),
}

impl<'a, T: Into<Datum<'a>>> From<Option<T>> for Datum<'a> {
    #[inline(always)]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
