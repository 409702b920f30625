//! Output files that appear together and whole, or not at all: not after an error, nor after Ctrl-C.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};

/// The temporary files and new folders of every draft, oldest first. Whoever holds the lock may
/// make, rename or remove them, so a signal finds each one either listed or gone.
static UNPUBLISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static INPUTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static HANDLER: Once = Once::new();
static LAST_ACT: OnceLock<fn()> = OnceLock::new();

/// Has `act` run too, if a signal ends the program.
pub fn on_signal(act: fn()) {
    LAST_ACT.get_or_init(|| act);
    HANDLER.call_once(clean_up_on_signal);
}

fn lock(paths: &Mutex<Vec<PathBuf>>) -> MutexGuard<'_, Vec<PathBuf>> {
    paths.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps any output from replacing this file.
pub fn protect(input: &Path) {
    lock(&INPUTS).extend(input.canonicalize());
}

/// Files being written under temporary names. Dropping it removes them, and the folders that it made.
#[derive(Default)]
pub struct Draft {
    /// What it made, and for a file, its final name.
    made: Vec<(PathBuf, Option<PathBuf>)>,
}

impl Draft {
    /// Makes a folder and its parents, unless they exist.
    pub fn folder(&mut self, path: &Path) -> Result<()> {
        let missing: Vec<_> = path
            .ancestors()
            .take_while(|path| !path.as_os_str().is_empty() && !path.is_dir())
            .collect();
        for folder in missing.into_iter().rev() {
            let make = || {
                if folder.is_dir() {
                    Ok(None)
                } else {
                    fs::create_dir(folder).map(|()| Some(folder.into()))
                }
            };
            self.make(None, make)
                .with_context(|| format!("cannot make the folder {}", folder.display()))?;
        }
        Ok(())
    }

    /// Opens a file that [`publish`](Self::publish) will move to `path`.
    pub fn file(&mut self, path: &Path) -> Result<File> {
        let context = || format!("cannot write {}", path.display());
        // Renaming over a device or a pipe would replace it.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return File::create(path).with_context(context);
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        ensure!(
            !lock(&INPUTS).contains(&target),
            "{} is an input: choose another output file",
            path.display()
        );
        let folder = target
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let mut file = None;
        self.make(Some(target.clone()), || {
            let made = tempfile::Builder::new()
                .prefix(".gmpscope-")
                .make_in(folder, |path| File::create_new(path));
            let (made, temporary) = made?.keep()?;
            // A private file stays private when it is replaced.
            _ = fs::metadata(&target).and_then(|old| made.set_permissions(old.permissions()));
            file = Some(made);
            Ok(Some(temporary))
        })
        .with_context(context)?;
        Ok(file.expect("it was made"))
    }

    /// Gives every file its name. They must have been flushed.
    pub fn publish(mut self) -> Result<()> {
        let mut unpublished = lock(&UNPUBLISHED);
        for (temporary, target) in &self.made {
            if let Some(target) = target {
                fs::rename(temporary, target)
                    .with_context(|| format!("cannot write {}", target.display()))?;
            }
        }
        self.forget(&mut unpublished);
        Ok(())
    }

    fn make(
        &mut self,
        target: Option<PathBuf>,
        make: impl FnOnce() -> io::Result<Option<PathBuf>>,
    ) -> io::Result<()> {
        HANDLER.call_once(clean_up_on_signal);
        let mut unpublished = lock(&UNPUBLISHED);
        if let Some(path) = make()? {
            unpublished.push(path.clone());
            self.made.push((path, target));
        }
        Ok(())
    }

    fn forget(&mut self, unpublished: &mut Vec<PathBuf>) {
        let own: std::collections::HashSet<_> = self.made.drain(..).map(|(path, _)| path).collect();
        unpublished.retain(|path| !own.contains(path));
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let mut unpublished = lock(&UNPUBLISHED);
        remove(self.made.iter().map(|(path, _)| path));
        self.forget(&mut unpublished);
    }
}

/// Newest first, so that folders are empty by their turn. One that is not is someone else's too.
fn remove<'a>(paths: impl DoubleEndedIterator<Item = &'a PathBuf>) {
    paths.rev().for_each(|path| _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path)));
}

#[cfg(unix)]
fn clean_up_on_signal() {
    use std::io::IsTerminal;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

    // Under nohup a hang-up is ignored, and must stay so.
    let hang_up = io::stderr().is_terminal().then_some(SIGHUP);
    let wanted = [SIGINT, SIGTERM, SIGQUIT, SIGXFSZ].into_iter().chain(hang_up);
    let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) else { return };
    std::thread::spawn(move || {
        // Past a limit on file size, the write fails as it does on a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            let unpublished = lock(&UNPUBLISHED);
            remove(unpublished.iter());
            LAST_ACT.get().inspect(|act| act());
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}

#[cfg(windows)]
fn clean_up_on_signal() {
    _ = ctrlc::set_handler(|| {
        let unpublished = lock(&UNPUBLISHED);
        remove(unpublished.iter());
        LAST_ACT.get().inspect(|act| act());
        std::process::exit(130);
    });
}
