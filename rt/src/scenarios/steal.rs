//! A media service. Each upload fans out on one P, in jobs of very different sizes, so the other Ps
//! only get work by stealing it.

use std::io;

use super::{compute, micros, millis, scramble};
use crate::chan::{self, Receiver, Sender};
use crate::sync::WaitGroup;
use crate::time::sleep;
use crate::trace::{Region, Task};
use crate::{go, yield_now};

const UPLOADS: u64 = 24;

pub(super) async fn main() -> io::Result<()> {
    let (index, entries) = chan::buffered(8);
    let indexer = go(update_search_index(entries));
    let (uploads, mut files) = (WaitGroup::new(), 0);
    for upload in 0..UPLOADS {
        let (photos, videos) = (4 + scramble(upload) % 40, u64::from(upload % 4 == 1));
        uploads.go(handle_upload(upload, photos, videos, index.clone()));
        files += photos + videos;
        sleep(millis(20 + scramble(upload + 100) % 40)).await;
    }
    uploads.wait().await;
    drop(index);
    assert_eq!(indexer.await.expect("the indexer ends"), files);
    Ok(())
}

async fn handle_upload(upload: u64, photos: u64, videos: u64, index: Sender<u64>) {
    let _task = Task::begin("upload");
    let files = WaitGroup::new();
    for _ in 0..videos {
        files.go(transcode_video(upload, index.clone()));
    }
    for photo in 0..photos {
        files.go(resize_photo(upload << 8 | photo, index.clone()));
    }
    files.wait().await;
}

async fn resize_photo(photo: u64, index: Sender<u64>) {
    // One in eight is a panorama.
    let size = if scramble(photo).is_multiple_of(8) { 2_500 } else { 150 + scramble(photo) % 400 };
    {
        let _region = Region::begin("resize");
        compute(micros(size));
    }
    write_to_storage(photo).await;
    index.send(photo).await.expect("the indexer outlives the uploads");
}

async fn transcode_video(video: u64, index: Sender<u64>) {
    let chunks = WaitGroup::new();
    for chunk in 0..12 {
        chunks.go(encode_chunk(video << 8 | chunk));
    }
    chunks.wait().await;
    write_to_storage(video).await;
    index.send(video).await.expect("the indexer outlives the uploads");
}

async fn encode_chunk(chunk: u64) {
    let _region = Region::begin("encode");
    for _ in 0..=scramble(chunk) % 5 {
        compute(micros(800));
        yield_now().await;
    }
}

async fn write_to_storage(file: u64) {
    sleep(micros(500 + scramble(file) % 2_000)).await;
}

async fn update_search_index(entries: Receiver<u64>) -> u64 {
    let mut indexed = 0;
    while entries.recv().await.is_some() {
        compute(micros(60));
        indexed += 1;
    }
    indexed
}
