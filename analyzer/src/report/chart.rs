//! The data of a chart, as `page/charts.js` reads it.

use serde::Serialize;

use crate::analysis::load::{LoadBin, LoadView, ProcLoad};
use crate::view::Bar;

/// As many bands as there are colours that everyone can tell apart.
const BANDS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Shape {
    Lines,
    Stacked,
    Bars,
}

#[derive(Serialize)]
pub struct Chart {
    shape: Shape,
    seconds: Vec<f64>,
    labels: Vec<String>,
    ceiling: Option<f64>,
    series: Vec<Series>,
}

#[derive(Serialize)]
struct Series {
    name: String,
    /// `None` breaks the line.
    values: Vec<Option<f64>>,
}

/// A named figure of each bin of the load.
pub type Reading = (&'static str, fn(&LoadBin) -> f64);

impl Chart {
    pub fn of_bars(bars: &[Bar]) -> Self {
        let values = bars.iter().map(|bar| bar.value.number()).collect();
        Self {
            shape: Shape::Bars,
            seconds: Vec::new(),
            labels: bars.iter().map(|bar| bar.label.clone()).collect(),
            ceiling: None,
            series: vec![Series { name: "value".into(), values }],
        }
    }

    /// A line for each reading.
    pub fn of_readings(load: &LoadView, readings: &[Reading]) -> Self {
        let values = |read: fn(&LoadBin) -> f64| load.bins.iter().map(read).collect();
        Self::over_time(
            Shape::Lines,
            load,
            readings.iter().map(|&(name, read)| (name.into(), values(read))),
        )
    }

    /// A band for each P or, if there are many, for each few.
    pub fn of_procs(load: &LoadView) -> Self {
        let band = |procs: &[ProcLoad]| {
            let name = match procs {
                [first, .., last] => format!("P{}–P{}", first.id, last.id),
                _ => format!("P{}", procs[0].id),
            };
            (
                name,
                (0..load.bins.len())
                    .map(|bin| procs.iter().map(|proc| proc.busy[bin]).sum())
                    .collect(),
            )
        };
        let bands = load.procs.chunks(load.procs.len().div_ceil(BANDS).max(1)).map(band);
        Self {
            ceiling: Some(load.procs.len() as f64),
            ..Self::over_time(Shape::Stacked, load, bands)
        }
    }

    /// Steps, each as long as its bin, that break off at a gap.
    fn over_time(
        shape: Shape,
        load: &LoadView,
        series: impl Iterator<Item = (String, Vec<f64>)>,
    ) -> Self {
        let mut points = Vec::new();
        for (index, bin) in load.bins.iter().enumerate() {
            points.push((bin.start_ns, Some(index)));
            match load.bins.get(index + 1) {
                Some(next) if next.start_ns == bin.end_ns => {}
                Some(_) => points.extend([(bin.end_ns, Some(index)), (bin.end_ns, None)]),
                None => points.push((bin.end_ns, Some(index))),
            }
        }
        let series = series.map(|(name, values)| {
            let rounded = |index: usize| (values[index] * 1e3).round() / 1e3;
            Series { name, values: points.iter().map(|(_, index)| index.map(rounded)).collect() }
        });
        let seconds = points.iter().map(|(at, _)| at.as_secs()).collect();
        Self { shape, seconds, labels: Vec::new(), ceiling: None, series: series.collect() }
    }
}
