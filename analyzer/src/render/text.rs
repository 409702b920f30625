//! A page as terminal text. It always writes colours: the stream strips them where they are unwanted.

use std::borrow::Cow;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, presets};

use crate::Damage;
use crate::view::{Bar, Block, Cell, Page, Table, Tone};

const BAR_WIDTH: f64 = 40.0;

/// `text` with its control and direction characters escaped, so that it cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars()
        .map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// Writes a line for each damaged stretch, then the page.
pub fn write(out: &mut dyn Write, page: &Page, damage: &[Damage]) -> io::Result<()> {
    for damage in damage {
        line(out, style(Tone::Warning), &format!("Damaged input: {damage}"))?;
    }
    // Blank lines set off headings and tables, but not what a heading or a line introduces.
    let mut wants_space = !damage.is_empty();
    for (index, block) in page.blocks.iter().enumerate() {
        if wants_space || (index > 0 && matches!(block, Block::Heading(_))) {
            writeln!(out)?;
        }
        wants_space = !matches!(block, Block::Heading(_) | Block::Text(..));
        match block {
            Block::Heading(text) => line(out, Style::new().bold(), text)?,
            Block::Text(tone, text) => line(out, style(*tone), text)?,
            Block::Facts(facts) => {
                let rows =
                    facts.iter().map(|(label, value)| vec![label.clone(), value.to_string()]);
                grid(out, rows, &[false, false], Style::new())?;
            }
            Block::Table(rows) => table(out, rows)?,
            Block::Stack(frames) => frames
                .iter()
                .try_for_each(|frame| line(out, Style::new(), &format!("    {frame}")))?,
            Block::Bars(all) => bars(out, all)?,
            Block::Lines(lines) => {
                lines.iter().try_for_each(|text| line(out, Style::new(), text))?
            }
        }
    }
    Ok(())
}

/// The page without colours.
pub fn plain(page: &Page) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes, page, &[]).expect("memory takes any write");
    anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string()
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default().bold(),
    }
}

fn line(out: &mut dyn Write, style: Style, text: &str) -> io::Result<()> {
    writeln!(out, "{style}{}{style:#}", printable(text))
}

fn table(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let has_figures =
        |column| table.rows.iter().any(|row| row.get(column).and_then(Cell::number).is_some());
    let right: Vec<_> = (0..table.columns.len()).map(has_figures).collect();
    let rows = table.rows.iter().map(|row| row.iter().map(Cell::to_string).collect());
    grid(out, [table.columns.clone()].into_iter().chain(rows), &right, Style::new().underline())?;
    let note = match (table.rows.len(), table.left_out) {
        (0, 0) => "(none)".into(),
        (_, 0) => return Ok(()),
        (_, more) => format!("... and {} more; --limit 0 shows all", Cell::from(more)),
    };
    line(out, style(Tone::Faint), &note)
}

fn bars(out: &mut dyn Write, bars: &[Bar]) -> io::Result<()> {
    let largest =
        bars.iter().filter_map(|bar| bar.value.number()).fold(f64::MIN_POSITIVE, f64::max);
    let rows = bars.iter().map(|Bar { label, value }| {
        let length = (value.number().unwrap_or(0.0) / largest * BAR_WIDTH).ceil().min(BAR_WIDTH);
        vec![label.clone(), value.to_string(), "█".repeat(length as usize)]
    });
    grid(out, rows, &[true, true, false], Style::new())
}

/// Aligns rows in columns, to the right where `right` says so, with the first row in `first_row`.
fn grid(
    out: &mut dyn Write,
    rows: impl Iterator<Item = Vec<String>>,
    right: &[bool],
    first_row: Style,
) -> io::Result<()> {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING)
        .add_rows(rows.map(|row| row.into_iter().map(|text| printable(&text).into_owned())));
    for (column, &right) in grid.column_iter_mut().zip(right) {
        column.set_padding((0, 2)).set_cell_alignment(if right {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    grid.lines().enumerate().try_for_each(|(index, text)| {
        line(out, if index == 0 { first_row } else { Style::new() }, text.trim_end())
    })
}
