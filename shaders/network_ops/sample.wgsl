// Draws from each row's distribution by inverting its running sums. A thread takes one row.

{% include "lib/common.wgsl" %}
{% include "lib/scramble.wgsl" %}

struct Params {
    shares: View,
    running: View,
    tokens: View,
    out: View,
    has_tokens: u32,
    rows: u32,
    length: u32,
    first_row: u32,
    key_low: u32,
    key_high: u32,
    top_p: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> shares: array<f32>;
@group(0) @binding(2) var<storage, read> running: array<f32>;
@group(0) @binding(3) var<storage, read> tokens: array<u32>;
@group(0) @binding(4) var<storage, read_write> out: array<u32>;

// The first place up to `last` whose running sum reaches `goal`, or else `last`.
fn first_to_reach(row: u32, goal: f32, last: u32) -> u32 {
    var low = 0u;
    var high = last;
    while low < high {
        let middle = (low + high) / 2u;
        if running[at(p.running, 0u, row, middle)] < goal {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn work(group: u32, thread: u32) {
    let row = group * 256u + thread;
    if row >= p.rows {
        return;
    }
    let last = first_to_reach(row, p.top_p, p.length - 1u);
    let draw = scramble(scramble((p.first_row + row) ^ p.key_low) + p.key_high);
    let fraction = f32((draw >> 8u) + 1u) / 16777216.0;
    var place = first_to_reach(row, fraction * running[at(p.running, 0u, row, last)], last);
    // A parallel scan can rise by a rounding where there is no chance at all.
    while place > 0u && shares[at(p.shares, 0u, row, place)] == 0.0 {
        place--;
    }
    if p.has_tokens == 1u {
        place = tokens[at(p.tokens, 0u, row, place)];
    }
    out[at(p.out, 0u, 0u, row)] = place;
}

{% include "lib/entry.wgsl" %}
