//! The states that status events restate in each generation.

crate::coded! {
    /// A goroutine's state in a `GoStatus` event.
    GoStatus {
        /// In a run queue.
        Runnable = 1 "runnable",
        /// Binds the goroutine to the batch's thread.
        Running = 2 "running",
        /// Binds the goroutine to the thread that the event names.
        Syscall = 3 "syscall",
        /// Blocked.
        Waiting = 4 "waiting",
    }
}

crate::coded! {
    /// A P's state in a `ProcStatus` event.
    ProcStatus {
        /// Binds the P to the batch's thread.
        Running = 1 "running",
        /// Held by no thread.
        Idle = 2 "idle",
        /// Binds the P to the batch's thread, which is in a system call.
        Syscall = 3 "syscall",
        /// In a system call on a thread that is not named.
        SyscallAbandoned = 4 "abandoned",
    }
}
