//! File I/O that does not hold up other goroutines.
//!
//! As in Go, each call runs on the caller's thread as a [`blocking`] call: a quick one costs no
//! thread switch and no copy, and a slow one gives its P away. For anything not here, wrap the
//! `std::fs` call in [`blocking`] in the same way.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{Read, Result, Seek, SeekFrom, Write};
use std::path::Path;

use crate::blocking;

/// A file's bytes.
#[track_caller]
pub fn read(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<Vec<u8>>> {
    blocking(move || fs::read(path))
}

/// A file's text.
#[track_caller]
pub fn read_to_string(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<String>> {
    blocking(move || fs::read_to_string(path))
}

/// Creates or replaces a file.
#[track_caller]
pub fn write(
    path: impl AsRef<Path> + Send,
    contents: impl AsRef<[u8]> + Send,
) -> impl Future<Output = Result<()>> {
    blocking(move || fs::write(path, contents))
}

/// A file's size, kind and times.
#[track_caller]
pub fn metadata(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<Metadata>> {
    blocking(move || fs::metadata(path))
}

/// Creates a directory and any missing parents.
#[track_caller]
pub fn create_dir_all(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<()>> {
    blocking(move || fs::create_dir_all(path))
}

/// Moves a file or directory, replacing a file at `to`.
#[track_caller]
pub fn rename(
    from: impl AsRef<Path> + Send,
    to: impl AsRef<Path> + Send,
) -> impl Future<Output = Result<()>> {
    blocking(move || fs::rename(from, to))
}

/// Deletes a file.
#[track_caller]
pub fn remove_file(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<()>> {
    blocking(move || fs::remove_file(path))
}

/// An open file. Nothing is buffered, so dropping it loses no write.
#[derive(Debug)]
pub struct File(fs::File);

impl File {
    /// Opens a file for reading.
    #[track_caller]
    pub fn open(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<Self>> {
        blocking(move || fs::File::open(path).map(Self))
    }

    /// Creates or empties a file, for writing.
    #[track_caller]
    pub fn create(path: impl AsRef<Path> + Send) -> impl Future<Output = Result<Self>> {
        blocking(move || fs::File::create(path).map(Self))
    }

    /// Opens a file as `options` say, for example to append.
    #[track_caller]
    pub fn open_with(
        path: impl AsRef<Path> + Send,
        options: &OpenOptions,
    ) -> impl Future<Output = Result<Self>> {
        blocking(move || options.open(path).map(Self))
    }

    /// Reads some bytes and returns how many; 0 at the end of the file.
    #[track_caller]
    pub fn read(&self, buffer: &mut [u8]) -> impl Future<Output = Result<usize>> {
        blocking(move || (&self.0).read(buffer))
    }

    /// Writes all of `bytes`.
    #[track_caller]
    pub fn write_all(&self, bytes: &[u8]) -> impl Future<Output = Result<()>> {
        blocking(move || (&self.0).write_all(bytes))
    }

    /// Moves the position of reads and writes, and returns the new one.
    #[track_caller]
    pub fn seek(&self, to: SeekFrom) -> impl Future<Output = Result<u64>> {
        blocking(move || (&self.0).seek(to))
    }

    /// Waits until the file's contents and metadata are on the disk.
    #[track_caller]
    pub fn sync_all(&self) -> impl Future<Output = Result<()>> {
        blocking(move || self.0.sync_all())
    }
}

impl From<fs::File> for File {
    fn from(file: fs::File) -> Self {
        Self(file)
    }
}

impl From<File> for fs::File {
    fn from(file: File) -> Self {
        file.0
    }
}
