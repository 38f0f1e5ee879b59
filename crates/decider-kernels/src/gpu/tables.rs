//! Writes a pass into buffers. `shader/wgsl/common.wgsl` names the sections and fields.

use decider_core::plan::{CONV_HISTORY, History, StatePlace};

use super::launch::recorder;
use crate::context::Context;
use crate::driver::Tables;
use crate::{Layout, Rows};

/// Tokens whose queries one attention workgroup may hold.
const QUERY_TILE: u32 = 16;

/// The tables of `layout`, which the first call uploads.
pub(super) fn of<'a>(layout: &'a Layout, on: &Context) -> &'a Tables {
    layout.tables.get_or_init(|| {
        let (plan, tiles, mean_keys) = encode(layout);
        let mut recorder = recorder(on);
        Tables {
            plan: recorder.table(bytemuck::cast_slice(&plan)),
            rotation: recorder.table(bytemuck::cast_slice(&layout.rotation)),
            tiles,
            mean_keys,
        }
    })
}

/// The plan, its number of query tiles, and how many keys a token sees on average.
fn encode(layout: &Layout) -> (Vec<[u32; 4]>, usize, usize) {
    let pass = layout.pass;
    let mut plan = vec![[0; 4]; 2];
    let mut seen_keys = 0;

    // Tokens: two entries each.
    for span in &pass.spans {
        for (row, key_row) in span.rows.clone().zip(span.first_key()..) {
            let [oldest, middle, newest] = pass.history[row as usize].map(history);
            let store = if row + 1 == span.rows.end { span.store } else { StatePlace::Nowhere };
            let end = pass.visible(span, span.position + row - span.rows.start, None).end as u32;
            plan.extend([[oldest, middle, newest, place(store)], [key_row, end, 0, 0]]);
            seen_keys += u64::from(end);
        }
    }

    let spans = plan.len();
    plan.extend(
        pass.spans
            .iter()
            .map(|span| [span.rows.start, span.rows.end, place(span.load), place(span.store)]),
    );

    // Key ranges, as (first position, end position, first key row).
    let mut ranges = Vec::new();
    for span in &pass.spans {
        ranges.push(plan.len() as u32);
        let mut position = 0;
        for keys in &span.keys {
            plan.push([position, position + keys.len() as u32, keys.start, 0]);
            position += keys.len() as u32;
        }
    }

    let [all, read] = [Rows::All, Rows::Read].map(|rows| {
        let start = plan.len();
        let tiles = layout.query_tiles(rows, QUERY_TILE);
        plan.extend(tiles.iter().map(|tile| [tile.row, tile.count, ranges[tile.span], 0]));
        start
    });
    plan[0] = [spans as u32, pass.spans.len() as u32, 0, 0];
    plan[1] = [all as u32, read as u32, 0, 0];
    (plan, read - all, (seen_keys / pass.tokens.len().max(1) as u64) as usize)
}

/// Encodes a place for the shaders: its kind in the low two bits, and its slot in the rest.
fn place(place: StatePlace) -> u32 {
    match place {
        StatePlace::Nowhere => 0,
        StatePlace::Carried => 1,
        StatePlace::Scratch(slot) => 2 | slot << 2,
        StatePlace::Slot(slot) => 3 | slot << 2,
    }
}

fn history(history: History) -> u32 {
    match history {
        History::Zero => 0,
        History::Row(row) => 1 | row << 2,
        History::Slot { slot, index } => 3 | (slot * CONV_HISTORY as u32 + index) << 2,
    }
}
