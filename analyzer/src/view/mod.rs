//! Results as plain data. A view serialises as a command's JSON, and lays itself out as a [`Page`].

mod distribution;
mod event;
mod page;
mod profile;
mod rows;

pub use distribution::{Band, Distribution};
pub use event::{Detail, EventRow};
pub use page::{Bar, Block, Cell, Page, Table, Tone};
pub use profile::{StackProfile, StackSample};
pub use rows::{Column, Datum, Rows, Schema};

/// The result of an analysis.
pub trait View: serde::Serialize {
    /// What a person reads, with at most `rows` rows in each table, the most important first.
    fn page(&self, rows: usize) -> Page;
}
