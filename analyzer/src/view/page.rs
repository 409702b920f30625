//! A page of headings, facts and tables, which knows nothing of terminals or HTML.

use std::fmt;

use crate::Nanos;
use crate::timeline::{Frame, GoId, Text};

/// What a view shows, top to bottom. Its text is raw: each renderer escapes it.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The parts.
    pub blocks: Vec<Block>,
}

/// One part of a page.
#[derive(Clone, Debug)]
pub enum Block {
    /// Opens a section.
    Heading(String),
    /// A line or paragraph.
    Text(Tone, String),
    /// Labels with their values.
    Facts(Vec<(String, Cell)>),
    /// Rows and columns.
    Table(Table),
    /// A stack, leaf first.
    Stack(Vec<Frame>),
    /// A histogram, or any figures to compare by eye.
    Bars(Vec<Bar>),
    /// Lines whose layout is fixed.
    Lines(Vec<String>),
}

/// How much attention text asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Ordinary.
    Plain,
    /// An aside or a hint.
    Faint,
    /// All is well.
    Good,
    /// Worth a look.
    Warning,
    /// Something is wrong.
    Bad,
}

/// One bar. Its length is its value's share of the largest.
#[derive(Clone, Debug)]
pub struct Bar {
    /// What it stands for.
    pub label: String,
    /// Its figure.
    pub value: Cell,
}

/// Rows under column names.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The names.
    pub columns: Vec<String>,
    /// The rows shown.
    pub rows: Vec<Vec<Cell>>,
    /// How many more there are.
    pub left_out: usize,
}

impl Table {
    /// The first `most` of `items`, each made a row by `row`.
    pub fn new<T, R: Into<Vec<Cell>>>(
        columns: impl IntoIterator<Item = impl Into<String>>,
        items: impl IntoIterator<Item = T>,
        most: usize,
        row: impl FnMut(T) -> R,
    ) -> Self {
        let mut items = items.into_iter();
        let rows = items.by_ref().take(most).map(row).map(Into::into).collect();
        Self {
            columns: columns.into_iter().map(Into::into).collect(),
            rows,
            left_out: items.count(),
        }
    }
}

/// A value that keeps its type, so that it can be aligned and sorted.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Words.
    Text(String),
    /// How many.
    Count(u64),
    /// An id, shown without separators.
    Id(u64),
    /// A duration.
    Time(Nanos),
    /// A moment, shown in seconds to the microsecond so that it can be given to `--from`.
    At(Nanos),
    /// A share, where 1 is all.
    Share(f64),
    /// A size.
    Bytes(u64),
    /// A rate, mean or ratio.
    Number(f64),
    /// A value that is inferred rather than recorded, shown after a `~`.
    Inferred(Box<Cell>),
    /// A value that cannot be known, shown as `?`.
    Unknown,
    /// Nothing applies here.
    Empty,
}

/// An array of [`Cell`]s, from anything that converts to one.
#[macro_export]
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { [$($crate::view::Cell::from($cell)),*] };
}

impl Cell {
    /// This value, marked as inferred if it is.
    pub fn inferred_if(self, inferred: bool) -> Self {
        if inferred && self != Self::Unknown { Self::Inferred(Box::new(self)) } else { self }
    }

    /// A value that is blank when absent, because it does not apply.
    pub fn or_empty(value: Option<impl Into<Self>>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }

    /// Its magnitude, if it is a figure.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Count(n)
            | Self::Id(n)
            | Self::Bytes(n)
            | Self::Time(Nanos(n))
            | Self::At(Nanos(n)) => Some(n as f64),
            Self::Share(n) | Self::Number(n) => Some(n),
            Self::Inferred(ref cell) => cell.number(),
            Self::Text(_) | Self::Unknown | Self::Empty => None,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Text(ref text) => f.write_str(text),
            Self::Count(count) => indicatif::HumanCount(count).fmt(f),
            Self::Id(id) => id.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::At(Nanos(at)) => {
                write!(f, "{}.{:06}s", at / 1_000_000_000, at / 1_000 % 1_000_000)
            }
            Self::Share(share) => write!(f, "{:.1}%", share * 100.0),
            Self::Bytes(bytes) => indicatif::DecimalBytes(bytes).fmt(f),
            Self::Number(number) if number >= 99.95 => Self::Count(number.round() as u64).fmt(f),
            Self::Number(number) => write!(f, "{number:.*}", 1 + usize::from(number.abs() < 9.995)),
            Self::Inferred(ref cell) => write!(f, "~{cell}"),
            Self::Unknown => f.write_str("?"),
            Self::Empty => Ok(()),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => |$value:ident| $cell:expr,)*) => {
        $(impl From<$type> for Cell {
            fn from($value: $type) -> Self {
                $cell
            }
        })*
    };
}

conversions! {
    String => |text| Self::Text(text),
    &str => |text| Self::Text(text.into()),
    Text => |text| Self::Text(text.to_string()),
    &Text => |text| Self::Text(text.to_string()),
    &Frame => |frame| Self::Text(frame.to_string()),
    u64 => |count| Self::Count(count),
    u32 => |count| Self::Count(count.into()),
    usize => |count| Self::Count(count as u64),
    f64 => |number| Self::Number(number),
    Nanos => |time| Self::Time(time),
    GoId => |id| Self::Id(id.get()),
}

/// An absent value is unknown.
impl<T: Into<Self>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

impl Page {
    /// Adds any block.
    pub fn push(&mut self, block: Block) -> &mut Self {
        self.blocks.push(block);
        self
    }

    /// Adds a heading.
    pub fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Heading(text.into()))
    }

    /// Adds ordinary text.
    pub fn text(&mut self, text: impl Into<String>) -> &mut Self {
        self.toned(Tone::Plain, text)
    }

    /// Adds text in a tone.
    pub fn toned(&mut self, tone: Tone, text: impl Into<String>) -> &mut Self {
        self.push(Block::Text(tone, text.into()))
    }

    /// Adds labelled values.
    pub fn facts(
        &mut self,
        facts: impl IntoIterator<Item = (impl Into<String>, Cell)>,
    ) -> &mut Self {
        self.push(Block::Facts(
            facts.into_iter().map(|(label, value)| (label.into(), value)).collect(),
        ))
    }

    /// Adds a table.
    pub fn table(&mut self, table: Table) -> &mut Self {
        self.push(Block::Table(table))
    }
}
