// The k best of each row, in order. Ties go to the earlier element.
//
// SORT: a workgroup sorts 1,024 elements by a bitonic network, as runs of `width`, and keeps the best
// of each run. MERGE, repeated: a thread finds one element's rank in the neighbouring run by
// bisection, which halves the number of runs. FINISH: a thread writes one result.

{% include "lib/common.wgsl" %}

const SORT = 0u;
const MERGE = 1u;

struct Params {
    source: View,
    values: View,
    indices: View,
    phase: u32,
    is_float: u32,
    largest: u32,
    rows: u32,
    length: u32,
    // The runs that are read: how long, how many to a row, and where in `runs`.
    width: u32,
    count: u32,
    read_at: u32,
    // The runs that are written.
    kept: u32,
    write_at: u32,
    groups: u32,
}

// A key that sorts upward, and the element's index.
alias Entry = vec2<u32>;
const PADDING = Entry(0xffffffffu);

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> runs: array<Entry>;
@group(0) @binding(3) var<storage, read_write> values: array<u32>;
@group(0) @binding(4) var<storage, read_write> indices: array<u32>;

var<workgroup> block: array<Entry, 1024>;

// NaN counts as the largest value, and the two zeros as equal.
fn key_of(bits: u32) -> u32 {
    var key = bits ^ 0x80000000u;
    if p.is_float == 1u {
        key = select(key, ~bits, bits > 0x80000000u);
        key = select(key, 0x80000000u, bits == 0x80000000u);
        key = select(key, 0xffffffffu, (bits & 0x7fffffffu) > INFINITY);
    }
    return select(key, ~key, p.largest == 1u);
}

fn precedes(a: Entry, b: Entry) -> bool {
    return a.x < b.x || (a.x == b.x && a.y < b.y);
}

fn sort(group: u32, thread: u32) {
    let first_run = group * (1024u / p.width);
    for (var slot = thread; slot < 1024u; slot += 256u) {
        let run = first_run + slot / p.width;
        let index = run % p.count * p.width + slot % p.width;
        var own = PADDING;
        if run / p.count < p.rows && index < p.length {
            own = Entry(key_of(source[at(p.source, 0u, run / p.count, index)]), index);
        }
        block[slot] = own;
    }
    for (var size = 2u; size <= p.width; size <<= 1u) {
        for (var gap = size >> 1u; gap > 0u; gap >>= 1u) {
            workgroupBarrier();
            for (var pair = thread; pair < 512u; pair += 256u) {
                let low = ((pair & ~(gap - 1u)) << 1u) | (pair & (gap - 1u));
                // A stage's first step mirrors, so that every comparison points the same way.
                let high = low ^ select(gap, size - 1u, gap == (size >> 1u));
                let a = block[low];
                let b = block[high];
                let swaps = precedes(b, a);
                block[low] = select(a, b, swaps);
                block[high] = select(b, a, swaps);
            }
        }
    }
    workgroupBarrier();
    for (var slot = thread; slot < 1024u; slot += 256u) {
        let run = first_run + slot / p.width;
        if run / p.count < p.rows && slot % p.width < p.kept {
            runs[p.write_at + run * p.kept + slot % p.width] = block[slot];
        }
    }
}

fn entry(row: u32, run: u32, rank: u32) -> Entry {
    if run >= p.count {
        return PADDING;
    }
    return runs[p.read_at + (row * p.count + run) * p.width + rank];
}

fn merge(number: u32) {
    let pairs = ceil_div(p.count, 2u);
    let rank = number % p.width;
    let run = number / p.width % (2u * pairs);
    let row = number / p.width / (2u * pairs);
    if row >= p.rows {
        return;
    }
    let own = entry(row, run, rank);
    var low = 0u;
    var high = p.width;
    while low < high {
        let middle = (low + high) / 2u;
        let other = entry(row, run ^ 1u, middle);
        // Only padding can be equal, and then the first run's goes first.
        if select(precedes(other, own), !precedes(own, other), run % 2u == 1u) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    if rank + low < p.kept {
        runs[p.write_at + (row * pairs + run / 2u) * p.kept + rank + low] = own;
    }
}

fn finish(number: u32) {
    let row = number / p.kept;
    let rank = number % p.kept;
    if row < p.rows {
        let index = entry(row, 0u, rank).y;
        values[at(p.values, 0u, row, rank)] = source[at(p.source, 0u, row, index)];
        indices[at(p.indices, 0u, row, rank)] = index;
    }
}

fn work(group: u32, thread: u32) {
    if p.phase == SORT {
        sort(group, thread);
    } else if p.phase == MERGE {
        merge(group * 256u + thread);
    } else {
        finish(group * 256u + thread);
    }
}

{% include "lib/entry.wgsl" %}
