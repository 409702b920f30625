//! CPU samples for traces: 100 a second of each M's CPU time, as Go takes them.
//!
//! Each M has a timer on its own CPU clock that sends it SIGPROF, so no other thread is ever
//! interrupted. The handler only sends a copy of the stack to a collector thread, which unwinds it.

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)) => {
        mod handler;
        mod sampler;
        mod timer;
    }
    _ => {
        #[path = "unsupported.rs"]
        mod sampler;
    }
}

use std::io;

use crate::Handle;
pub(crate) use sampler::enlist_thread;

/// Keeps CPU samples going into a runtime's traces until it is dropped.
#[derive(Debug)]
#[must_use = "sampling stops when this is dropped"]
pub struct CpuSampling {
    _session: sampler::Session,
}

impl Handle {
    /// Puts CPU samples into whatever traces are recorded while the result lives, for
    /// `gmpscope flame --kind cpu`. `GMPSCOPE_CPU_SAMPLES=1` does so for the whole run.
    ///
    /// # Errors
    /// On systems other than Linux on x86-64 or AArch64, or if another profiler handles SIGPROF.
    pub fn sample_cpu(&self) -> io::Result<CpuSampling> {
        Ok(CpuSampling { _session: sampler::Session::start(self)? })
    }
}
