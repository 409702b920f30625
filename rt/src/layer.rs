//! Carries the spans and events of the `tracing` crate into the trace.

use std::fmt::{self, Write};

use tracing_core::field::Field;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, Scope};

use crate::trace::{self, Region, Task, TaskId};

/// A `tracing` layer that records spans as tasks and regions, and events as logs.
///
/// A span inside a served request or another span is a region, from its first entry until it
/// closes, waits included. Any other span is a task. While nothing is being recorded, the layer
/// formats and stores nothing.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let subscriber = tracing_subscriber::registry().with(gmpscope_rt::TraceLayer::new());
/// tracing_core::dispatcher::set_global_default(subscriber.into()).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TraceLayer;

impl TraceLayer {
    /// The layer, which records on whichever runtime a span is entered.
    pub fn new() -> Self {
        Self
    }
}

/// Kept with each span that was made during a recording. Dropping it ends its task or region.
enum Traced {
    /// Spans are often made on one goroutine, to be entered on another.
    NotEntered {
        fields: String,
    },
    Task(Task),
    Region {
        task: TaskId,
        _region: Region,
    },
}

impl Traced {
    fn task(&self) -> Option<TaskId> {
        match self {
            Self::NotEntered { .. } => None,
            Self::Task(task) => Some(task.id()),
            Self::Region { task, .. } => Some(*task),
        }
    }
}

/// The request being served, or else the task of the innermost of `spans` that has one.
fn task_of<S: for<'a> LookupSpan<'a>>(spans: Option<Scope<'_, S>>) -> TaskId {
    let inherited = || spans?.find_map(|span| span.extensions().get::<Traced>()?.task());
    match TaskId::current() {
        TaskId::BACKGROUND => inherited().unwrap_or(TaskId::BACKGROUND),
        request => request,
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TraceLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = trace::is_enabled().then(|| context.span(id)).flatten() else { return };
        let mut fields = String::new();
        attributes.record(&mut describe(&mut fields));
        span.extensions_mut().replace(Traced::NotEntered { fields });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = trace::is_enabled().then(|| context.span(id)).flatten() else { return };
        let mut added = String::new();
        values.record(&mut describe(&mut added));
        match span.extensions_mut().get_mut() {
            Some(Traced::NotEntered { fields }) => append(fields, format_args!("{added}")),
            Some(Traced::Task(task)) => task.log_at(span.name(), &added, None),
            Some(Traced::Region { task, .. }) => task.log_at(span.name(), &added, None),
            None => {}
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = trace::is_enabled().then(|| context.span(id)).flatten() else { return };
        let mut extensions = span.extensions_mut();
        let Some(traced @ Traced::NotEntered { .. }) = extensions.get_mut() else { return };
        let (task, entered) = match task_of(span.parent().map(|parent| parent.scope())) {
            TaskId::BACKGROUND => {
                let task = TaskId::BACKGROUND.child_at(span.name(), None);
                (task.id(), Traced::Task(task))
            }
            task => (task, Traced::Region { task, _region: task.region_at(span.name(), None) }),
        };
        if let Traced::NotEntered { fields } = std::mem::replace(traced, entered)
            && !fields.is_empty()
        {
            task.log_at(span.name(), &fields, None);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if trace::is_enabled() {
            let mut message = String::new();
            event.record(&mut describe(&mut message));
            let level = event.metadata().level().as_str();
            task_of(context.event_scope(event)).log_at(level, &message, None);
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(span) = context.span(&id) {
            drop(span.extensions_mut().remove::<Traced>());
        }
    }
}

/// Writes fields as `message key=value`.
fn describe(text: &mut String) -> impl FnMut(&Field, &dyn fmt::Debug) {
    move |field, value| match field.name() {
        "message" => append(text, format_args!("{value:?}")),
        name => append(text, format_args!("{name}={value:?}")),
    }
}

fn append(text: &mut String, word: fmt::Arguments<'_>) {
    if !text.is_empty() {
        text.push(' ');
    }
    // A value that fails to format is only cut short.
    let _ = text.write_fmt(word);
}
