//! Pages as HTML. All text goes through [`Escaped`], so what a trace names stays text.

use std::fmt::{self, Display, Write};

use super::chart::Chart;
use crate::render::text::printable;
use crate::view::{Block, Cell, Page, Table, Tone};

/// Longer text is cut short.
const LONGEST_TEXT: usize = 2_000;

/// Displays as text that is safe in an element or a quoted attribute.
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        let end = text.floor_char_boundary(LONGEST_TEXT);
        f.write_str(&html_escape::encode_quoted_attribute(&printable(&text[..end])))?;
        f.write_str(if end < text.len() { "…" } else { "" })
    }
}

/// Markup in the making.
#[derive(Default)]
pub struct Html(pub String);

impl Html {
    /// Lets `write!` append, which cannot fail.
    pub fn write_fmt(&mut self, markup: fmt::Arguments) {
        self.0.write_fmt(markup).expect("a string takes any write");
    }

    pub fn heading(&mut self, text: impl Display) {
        writeln!(self, "<h3>{}</h3>", Escaped(text));
    }

    pub fn text(&mut self, tone: Tone, text: impl Display) {
        let class = match tone {
            Tone::Plain | Tone::Good => "",
            Tone::Faint => "faint",
            Tone::Warning => "notice",
            Tone::Bad => "notice critical",
        };
        writeln!(self, r#"<p class="{class}">{}</p>"#, Escaped(text));
    }

    pub fn page(&mut self, page: &Page) {
        page.blocks.iter().for_each(|block| self.block(block));
    }

    pub fn block(&mut self, block: &Block) {
        match block {
            Block::Heading(text) => self.heading(text),
            Block::Text(tone, text) => self.text(*tone, text),
            Block::Facts(facts) => {
                write!(self, "<dl>");
                for (label, value) in facts {
                    write!(self, "<dt>{}</dt><dd>{}</dd>", Escaped(label), Escaped(value));
                }
                writeln!(self, "</dl>");
            }
            Block::Table(table) => self.table(table),
            Block::Stack(frames) => self.lines(frames),
            Block::Bars(bars) => self.chart("", "", &Chart::of_bars(bars)),
            Block::Lines(lines) => self.lines(lines),
        }
    }

    fn lines(&mut self, lines: &[impl Display]) {
        write!(self, r#"<pre tabindex="0">"#);
        lines.iter().for_each(|line| writeln!(self, "{}", Escaped(line)));
        writeln!(self, "</pre>");
    }

    fn table(&mut self, table: &Table) {
        self.shaded_table(table, None);
    }

    /// A table whose figures are shaded by their share of the largest.
    pub fn matrix(&mut self, table: &Table) {
        let figures = table.rows.iter().flatten().filter_map(Cell::number);
        self.shaded_table(table, Some(figures.fold(1.0, f64::max)));
    }

    fn shaded_table(&mut self, table: &Table, largest: Option<f64>) {
        if table.rows.is_empty() {
            return self.text(Tone::Faint, "None.");
        }
        let has_figures =
            |column| table.rows.iter().any(|row| row.get(column).and_then(Cell::number).is_some());
        let classes: Vec<_> = (0..table.columns.len())
            .map(|column| if has_figures(column) { " class=number" } else { "" })
            .collect();
        let kind = if largest.is_some() { " class=matrix" } else { "" };
        write!(self, "<div class=table><table{kind}><thead><tr>");
        for (column, (name, class)) in table.columns.iter().zip(&classes).enumerate() {
            // A column needs a name to be sorted by.
            let name = match (name.as_str(), column) {
                ("", 0) => "what",
                ("", _) => "note",
                (name, _) => name,
            };
            write!(self, "<th scope=col{class}>{}</th>", Escaped(name));
        }
        writeln!(self, "</tr></thead><tbody>");
        for row in &table.rows {
            write!(self, "<tr>");
            for (cell, class) in row.iter().zip(&classes) {
                write!(self, "<td{class}");
                if let Some(number) = cell.number() {
                    write!(self, r#" data-value="{number}""#);
                    largest.inspect(|largest| {
                        write!(self, r#" style="--heat:{:.2}""#, number / largest)
                    });
                }
                write!(self, ">{}</td>", Escaped(cell));
            }
            writeln!(self, "</tr>");
        }
        writeln!(self, "</tbody></table></div>");
        if table.left_out > 0 {
            let more = Cell::from(table.left_out);
            self.text(
                Tone::Faint,
                format!("{more} more rows are left out; the command with --limit 0 shows all."),
            );
        }
    }

    /// A figure that the page's script draws.
    pub fn chart(&mut self, title: &str, remark: &str, chart: &Chart) {
        let json = serde_json::to_string(chart).expect("a chart is plain data");
        write!(
            self,
            "<figure><figcaption>{} <span>{}</span></figcaption>",
            Escaped(title),
            Escaped(remark)
        );
        // Only `<` could end the script, and it occurs only inside JSON's strings.
        writeln!(
            self,
            r#"<script type="application/json">{}</script></figure>"#,
            json.replace('<', "\\u003c")
        );
    }
}
