//! Reading and writing byte streams, by method and by trait, for TCP and Unix sockets alike.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::AsFd;

use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::readiness::Direction;
use super::source::{Outcome, Source};
use crate::park::Site;

/// Vectored writes of up to this many bytes are sent from one buffer.
const GATHER_LIMIT: usize = 1024;

/// Apple's systems have no such flag, and mio sets an option on the socket instead.
#[cfg(target_vendor = "apple")]
const NO_SIGNAL: SendFlags = SendFlags::empty();
#[cfg(not(target_vendor = "apple"))]
const NO_SIGNAL: SendFlags = SendFlags::NOSIGNAL;

/// A connected socket that carries bytes. Its frequent calls bypass the C library, whose `recv` and
/// `send` are cancellation points that cost two atomic operations each.
pub(super) trait ByteSocket: mio::event::Source + AsFd + Sync {
    /// Whether a read that leaves room has emptied the socket, which saves the call that would
    /// find it empty. A Unix socket also stops short at each message with credentials or files.
    const SHORT_READ_DRAINS: bool;

    fn reader(&self) -> impl Read;
    fn writer(&self) -> impl Write;

    fn outcome(count: usize, room: usize) -> Outcome<usize> {
        Outcome { value: count, exhausted: Self::SHORT_READ_DRAINS && 0 < count && count < room }
    }

    fn receive(&self, buffer: &mut [u8]) -> io::Result<Outcome<usize>> {
        let (count, _) = recv(self, &mut *buffer, RecvFlags::empty())?;
        Ok(Self::outcome(count, buffer.len()))
    }

    fn receive_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<Outcome<usize>> {
        // The system fills only so many buffers at once, so room that is left proves nothing.
        self.reader().read_vectored(buffers).map(Outcome::from)
    }

    #[cfg(feature = "tokio-io")]
    fn receive_uninit(&self, buffer: &mut tokio::io::ReadBuf<'_>) -> io::Result<Outcome<usize>> {
        let room = buffer.remaining();
        // SAFETY: `recv` only writes bytes, so nothing that was initialised ceases to be.
        let ((read, _), _) = recv(self, unsafe { buffer.unfilled_mut() }, RecvFlags::empty())?;
        let count = read.len();
        // SAFETY: `recv` has just initialised this many.
        unsafe { buffer.assume_init(count) };
        buffer.advance(count);
        Ok(Self::outcome(count, room))
    }

    fn send(&self, bytes: &[u8]) -> io::Result<Outcome<usize>> {
        Ok(send(self, bytes, NO_SIGNAL)?.into())
    }

    fn send_vectored(&self, buffers: &[IoSlice<'_>]) -> io::Result<Outcome<usize>> {
        // Copying a head and a short body costs less than the system's way with vectors.
        let length = buffers.iter().fold(0_usize, |sum, buffer| sum.saturating_add(buffer.len()));
        if length > GATHER_LIMIT {
            return self.writer().write_vectored(buffers).map(Outcome::from);
        }
        let mut gathered = [0; GATHER_LIMIT];
        let mut rest = &mut gathered[..];
        buffers.iter().try_for_each(|buffer| rest.write_all(buffer))?;
        self.send(&gathered[..length])
    }
}

impl<S: ByteSocket> Source<S> {
    pub async fn read_exact(&self, mut rest: &mut [u8], site: Site) -> io::Result<()> {
        while !rest.is_empty() {
            match self.perform_draining(Direction::Read, site, |s| s.receive(rest)).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => rest = &mut rest[count..],
            }
        }
        Ok(())
    }

    pub async fn write_all(&self, mut rest: &[u8], site: Site) -> io::Result<()> {
        while !rest.is_empty() {
            match self.perform_draining(Direction::Write, site, |s| s.send(rest)).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => rest = &rest[count..],
            }
        }
        Ok(())
    }
}

/// Gives a type with the fields `source: Source<impl ByteSocket>` and `waits: [Wait; 2]` its I/O.
macro_rules! byte_stream {
    ($stream:ty) => {
        const _: () = {
            use std::io::{self, IoSlice, IoSliceMut};
            use std::net::Shutdown;
            use std::panic::Location;
            use std::pin::Pin;
            use std::task::{Context, Poll};

            impl $stream {
                /// Waits for bytes and returns how many it read; 0 means that the peer is done.
                /// Cancelling loses nothing.
                #[track_caller]
                pub fn read(&self, buffer: &mut [u8]) -> impl Future<Output = io::Result<usize>> {
                    let site = Location::caller();
                    self.source.perform_draining(Direction::Read, site, |s| s.receive(buffer))
                }

                /// As [`read`](Self::read), filling the buffers in turn.
                #[track_caller]
                pub fn read_vectored(
                    &self,
                    buffers: &mut [IoSliceMut<'_>],
                ) -> impl Future<Output = io::Result<usize>> {
                    let site = Location::caller();
                    self.source
                        .perform_draining(Direction::Read, site, |s| s.receive_vectored(buffers))
                }

                /// Fills `buffer`. Cancelling loses the bytes read so far.
                #[track_caller]
                pub fn read_exact(&self, buffer: &mut [u8]) -> impl Future<Output = io::Result<()>> {
                    self.source.read_exact(buffer, Location::caller())
                }

                /// Waits for room and returns how many bytes it wrote.
                #[track_caller]
                pub fn write(&self, bytes: &[u8]) -> impl Future<Output = io::Result<usize>> {
                    let site = Location::caller();
                    self.source.perform_draining(Direction::Write, site, |s| s.send(bytes))
                }

                /// As [`write`](Self::write), from several buffers in one system call.
                #[track_caller]
                pub fn write_vectored(
                    &self,
                    buffers: &[IoSlice<'_>],
                ) -> impl Future<Output = io::Result<usize>> {
                    let site = Location::caller();
                    self.source
                        .perform_draining(Direction::Write, site, |s| s.send_vectored(buffers))
                }

                /// Writes all of `bytes`. Cancelling may leave a part written.
                #[track_caller]
                pub fn write_all(&self, bytes: &[u8]) -> impl Future<Output = io::Result<()>> {
                    self.source.write_all(bytes, Location::caller())
                }

                /// Closes one or both directions, which also ends calls that wait on them.
                pub fn shut_down(&self, how: Shutdown) -> io::Result<()> {
                    match self.source.socket.shutdown(how) {
                        // The peer was first.
                        Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
                        result => result,
                    }
                }
            }

            impl futures_io::AsyncRead for $stream {
                #[track_caller]
                fn poll_read(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buffer: &mut [u8],
                ) -> Poll<io::Result<usize>> {
                    byte_stream!(@poll self, cx, Read, |s| s.receive(buffer))
                }

                #[track_caller]
                fn poll_read_vectored(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buffers: &mut [IoSliceMut<'_>],
                ) -> Poll<io::Result<usize>> {
                    byte_stream!(@poll self, cx, Read, |s| s.receive_vectored(buffers))
                }
            }

            impl futures_io::AsyncWrite for $stream {
                byte_stream!(@write poll_close);
            }

            #[cfg(feature = "tokio-io")]
            impl tokio::io::AsyncRead for $stream {
                #[track_caller]
                fn poll_read(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buffer: &mut tokio::io::ReadBuf<'_>,
                ) -> Poll<io::Result<()>> {
                    byte_stream!(@poll self, cx, Read, |s| s.receive_uninit(buffer)).map_ok(drop)
                }
            }

            #[cfg(feature = "tokio-io")]
            impl tokio::io::AsyncWrite for $stream {
                byte_stream!(@write poll_shutdown);

                fn is_write_vectored(&self) -> bool {
                    true
                }
            }

            #[cfg(feature = "hyper")]
            impl hyper::rt::Read for $stream {
                fn poll_read(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buffer: hyper::rt::ReadBufCursor<'_>,
                ) -> Poll<io::Result<()>> {
                    let mut adapter = hyper_util::rt::TokioIo::new(self);
                    hyper::rt::Read::poll_read(Pin::new(&mut adapter), cx, buffer)
                }
            }

            #[cfg(feature = "hyper")]
            impl hyper::rt::Write for $stream {
                byte_stream!(@write poll_shutdown);

                fn is_write_vectored(&self) -> bool {
                    true
                }
            }
        };
    };

    (@poll $this:ident, $cx:ident, $direction:ident, $call:expr) => {{
        let (this, direction) = ($this.get_mut(), Direction::$direction);
        let wait = &mut this.waits[direction as usize];
        this.source.poll_call($cx, direction, wait, Location::caller(), $call)
    }};

    (@write $close:ident) => {
        #[track_caller]
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            byte_stream!(@poll self, cx, Write, |s| s.send(bytes))
        }

        #[track_caller]
        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buffers: &[IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            byte_stream!(@poll self, cx, Write, |s| s.send_vectored(buffers))
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn $close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Self::shut_down(&self, Shutdown::Write))
        }
    };
}
pub(super) use byte_stream;
