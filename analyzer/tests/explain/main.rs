//! Root causes, findings, gates and diffs, on small scripted programs.

mod findings;
mod gates;
mod program;
mod why;
