//! Folders as input: the layout that `record` writes, and any other folder of files.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{SourceError, Want, find_trace_header, spool};
use crate::limits::FILES;

/// The goroutine dump from before the trace.
pub const BEFORE: &str = "before.txt";
/// The execution trace.
pub const TRACE: &str = "trace.out";
/// The goroutine dump from after the trace.
pub const AFTER: &str = "after.txt";
/// Go's `goroutineleak` profile, where the program has one.
pub const LEAKS: &str = "leaks.txt";
/// What `record` writes, oldest first.
pub const RECORDED: [&str; 4] = [BEFORE, TRACE, AFTER, LEAKS];

/// The files of a folder.
#[derive(Debug)]
pub struct Listing {
    /// Oldest first in a recording; by name otherwise. Hidden files are left out.
    pub files: Vec<PathBuf>,
    /// The folder is laid out as `record` does it, so its files describe one process.
    pub is_recording: bool,
}

/// Lists a folder with its subfolders. Of a recording, only what was recorded is listed.
pub fn list(folder: &Path) -> Result<Listing, SourceError> {
    let mut files: Vec<_> = RECORDED.map(|name| folder.join(name)).into();
    files.retain(|file| file.is_file());
    let is_recording = files.contains(&folder.join(TRACE)) && files.len() > 1;
    if !is_recording {
        files.clear();
        collect(folder, &mut files)?;
        files.sort();
    }
    Ok(Listing { files, is_recording })
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), SourceError> {
    let name = folder.display().to_string();
    for entry in fs::read_dir(folder).map_err(SourceError::read(&name))? {
        let entry = entry.map_err(SourceError::read(&name))?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // Links to folders are not followed, so there are no cycles.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            collect(&entry.path(), files)?;
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
        if files.len() > FILES {
            return Err(SourceError::Limit { name, limit: format!("{FILES} files in a folder") });
        }
    }
    Ok(())
}

/// The one file of a folder that a command with a single input reads.
pub fn choose(folder: &Path, want: Want) -> Result<PathBuf, SourceError> {
    let Listing { files, is_recording } = list(folder)?;
    if is_recording {
        return Ok(folder.join(TRACE));
    }
    let traces: Vec<_> = files.iter().filter(|file| is_trace(file)).cloned().collect();
    let (mut candidates, wanted, found) = match want {
        Want::Any if traces.is_empty() => (files, "trace or dump", "files"),
        _ => (traces, "trace", "traces"),
    };
    match candidates.len() {
        0 => Err(SourceError::NothingInFolder { folder: folder.into(), wanted }),
        1 => Ok(candidates.remove(0)),
        _ => {
            let names: Vec<_> = candidates.iter().take(5).map(|file| format!("{file:?}")).collect();
            let names = names.join(", ");
            Err(SourceError::SeveralInFolder { folder: folder.into(), found, names })
        }
    }
}

fn is_trace(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = fs::File::open(path)
        .and_then(|file| spool::unpack(Box::new(file)))
        .and_then(|(stream, _)| stream.take(4096).read_to_end(&mut head));
    read.is_ok() && find_trace_header(&head).is_some()
}
