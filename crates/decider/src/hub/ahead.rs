//! Fetching the ranges that a conversion is about to read: neighbours as one, and several at once.
//!
//! A conversion reads hundreds of tensors, half of them tiny. One at a time, it would spend most of
//! its time waiting for replies to begin.

use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::Poll;

use decider_convert::{ByteRange, ConvertError};
use futures_util::future::{MaybeDone, maybe_done};

use crate::Pending;

/// Ranges this close are fetched as one. The gap costs less than a request does.
const MAX_GAP: u64 = 256 << 10;
/// Merging stops at this size, so that there is something to convert while the rest arrives.
const MAX_MERGED: u64 = 16 << 20;
/// Browsers open this many connections to a host.
const MAX_REQUESTS: usize = 6;
/// The most bytes that are held or on their way, besides the range that is wanted now.
const MAX_HELD: u64 = 96 << 20;

type Fetched = Result<Vec<u8>, ConvertError>;

/// The requests to make, in the order that they will be needed.
#[derive(Default)]
pub(super) struct Ahead(RefCell<Vec<Span>>);

struct Span {
    range: ByteRange,
    /// The announced reads within `range` that have not been made yet.
    reads: Vec<Range<u64>>,
    /// A future does nothing until it is polled, so this says whether the request was sent.
    is_started: bool,
    bytes: MaybeDone<Pending<'static, Fetched>>,
}

impl Ahead {
    /// Adds the reads of one record.
    pub fn expect(
        &self,
        reads: &[ByteRange],
        fetch: impl Fn(ByteRange) -> Pending<'static, Fetched>,
    ) {
        let span = |(range, reads): (ByteRange, _)| {
            let bytes = maybe_done(fetch(range.clone()));
            Span { range, reads, is_started: false, bytes }
        };
        self.0.borrow_mut().extend(merge(reads).into_iter().map(span));
    }

    /// The bytes of `wanted`, or `None` if it was not expected. Later requests advance meanwhile.
    pub async fn read(&self, file: &str, wanted: Range<u64>) -> Option<Fetched> {
        let serves = |span: &Span| span.range.file == file && span.reads.contains(&wanted);
        let index = self.0.borrow().iter().position(serves)?;
        poll_fn(|context| {
            let (mut requests, mut held, mut is_full, mut ready) = (0, 0, false, Poll::Pending);
            for (number, span) in self.0.borrow_mut().iter_mut().enumerate() {
                let size = if number == index { 0 } else { span.range.length };
                is_full |= !span.is_started && (requests >= MAX_REQUESTS || held + size > MAX_HELD);
                span.is_started |= number == index || !is_full;
                if span.is_started {
                    let polled = Pin::new(&mut span.bytes).poll(context);
                    (requests, held) = (requests + usize::from(polled.is_pending()), held + size);
                    ready = if number == index { polled } else { ready };
                }
            }
            ready
        })
        .await;

        let mut spans = self.0.borrow_mut();
        let span = &mut spans[index];
        let within = |offset: u64| (offset - span.range.offset) as usize;
        let part = within(wanted.start)..within(wanted.end);
        span.reads.swap_remove(span.reads.iter().position(|read| *read == wanted)?);
        if !span.reads.is_empty() {
            let bytes = Pin::new(&mut span.bytes).output_mut()?;
            return Some(bytes.as_ref().map(|bytes| bytes[part].to_vec()).map_err(Clone::clone));
        }
        let bytes = Pin::new(&mut spans.remove(index).bytes).take_output()?;
        Some(
            bytes.map(|bytes| if part.len() == bytes.len() { bytes } else { bytes[part].to_vec() }),
        )
    }
}

/// Ranges that cover `reads`, each with the reads that it serves, in the order of their first use.
fn merge(reads: &[ByteRange]) -> Vec<(ByteRange, Vec<Range<u64>>)> {
    let mut sorted: Vec<_> = reads.iter().enumerate().collect();
    sorted.sort_by_key(|(_, read)| (&read.file, read.offset));
    let mut merged: Vec<(usize, ByteRange, Vec<Range<u64>>)> = Vec::new();
    for (turn, read) in sorted {
        let end = read.offset.saturating_add(read.length);
        match merged.last_mut() {
            Some((first_turn, range, served))
                if range.file == read.file
                    && read.offset - range.offset <= range.length + MAX_GAP
                    && end - range.offset <= MAX_MERGED.max(range.length) =>
            {
                (*first_turn, range.length) =
                    (turn.min(*first_turn), range.length.max(end - range.offset));
                served.push(read.offset..end);
            }
            _ => merged.push((turn, read.clone(), std::iter::once(read.offset..end).collect())),
        }
    }
    merged.sort_by_key(|&(first_turn, ..)| first_turn);
    merged.into_iter().map(|(_, range, served)| (range, served)).collect()
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use futures_lite::future::{block_on, yield_now};

    use super::*;

    const MIB: u64 = 1 << 20;

    fn range(file: &str, offset: u64, length: u64) -> ByteRange {
        ByteRange { file: file.to_owned(), offset, length }
    }

    #[test]
    fn neighbours_in_one_file_are_merged_in_the_order_of_their_use() {
        let reads = [
            range("b", 0, 10),
            range("a", 100, 10),
            range("a", MIB, 20 * MIB),
            range("a", 0, 10),
            range("a", 0, 10),
            range("a", 21 * MIB, 10),
        ];
        let merged: Vec<_> = merge(&reads).into_iter().map(|(range, _)| range).collect();
        assert_eq!(
            merged,
            [reads[0].clone(), range("a", 0, 110), reads[2].clone(), reads[5].clone()]
        );
    }

    #[test]
    fn each_read_gets_its_own_bytes_while_six_requests_run() {
        let (ahead, started) = (Ahead::default(), Rc::new(RefCell::new(Vec::new())));
        let reads: Vec<_> =
            (0..10).flat_map(|far| [7, 2].map(|near| range("a", far * MIB + near, 3))).collect();
        ahead.expect(&reads, |ByteRange { offset, length, .. }| {
            let started = Rc::clone(&started);
            Box::pin(async move {
                started.borrow_mut().push(offset / MIB);
                // The first is done at once, and so leaves all six places to the others.
                if offset > MIB {
                    yield_now().await;
                }
                Ok((offset..offset + length).map(|byte| byte as u8).collect())
            })
        });
        for (turn, ByteRange { offset, .. }) in reads.into_iter().enumerate() {
            let expected = if turn % 2 == 0 { [7, 8, 9] } else { [2, 3, 4] };
            assert_eq!(block_on(ahead.read("a", offset..offset + 3)), Some(Ok(expected.to_vec())));
            assert!(turn > 0 || *started.borrow() == [0, 1, 2, 3, 4, 5, 6]);
        }
        assert_eq!((started.borrow().len(), block_on(ahead.read("a", 2..5))), (10, None));
    }
}
