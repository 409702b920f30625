//! Where the scheduler asks for proofs that goroutines are stuck.

use crate::runtime::Handle;

/// Called by sysmon while nothing runs and nothing of the runtime's could change that.
pub(crate) fn on_idle(_runtime: &Handle) {}

/// Called about once a second while tracing, before a generation ends, and before the last does.
pub(crate) fn on_generation(_runtime: &Handle) {}
