// out[indices[i]] += updates[i], with the same bits in any order of the threads.
//
// MEASURE finds the largest magnitude that goes to each element of the output. ADD sums in 64-bit
// fixed point, on that element's own scale. FINISH rounds once. A thread takes one element.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/scaled.wgsl" %}

const MEASURE = 0u;
const ADD = 1u;

struct Params {
    updates: View,
    indices: View,
    out: View,
    phase: u32,
    is_float: u32,
    size: u32,
    inner: u32,
    // Of `length` rows in all, `out` holds `rows`.
    length: u32,
    first_row: u32,
    rows: u32,
    // Enough bits to count the updates.
    headroom: i32,
    groups: u32,
}

struct Cell {
    largest: atomic<u32>,
    // One bit for infinity and one for its negative. NaN sets both.
    specials: atomic<u32>,
    low: atomic<u32>,
    high: atomic<u32>,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> updates: array<u32>;
@group(0) @binding(2) var<storage, read> indices: array<i32>;
@group(0) @binding(3) var<storage, read_write> cells: array<Cell>;
@group(0) @binding(4) var<storage, read_write> out: array<u32>;

fn shift_of(cell: u32) -> i32 {
    return shift_for(bitcast<f32>(atomicLoad(&cells[cell].largest))) - p.headroom;
}

fn finish(cell: u32) -> u32 {
    let total = vec2(atomicLoad(&cells[cell].low), atomicLoad(&cells[cell].high));
    let specials = atomicLoad(&cells[cell].specials);
    if specials != 0u {
        return select(select(NOT_A_NUMBER, MINUS_INFINITY, specials == 2u), INFINITY, specials == 1u);
    }
    return select(total.x, bitcast<u32>(scaled(from_fixed(total), -shift_of(cell))), p.is_float == 1u);
}

fn work(group: u32, thread: u32) {
    let number = group * 256u + thread;
    let row = number / p.inner;
    let col = number % p.inner;
    if number >= p.size {
        return;
    }
    if p.phase > ADD {
        out[at(p.out, 0u, row, col)] = finish(number);
        return;
    }
    let index = indices[at(p.indices, 0u, 0u, row)];
    // A row before the first wraps around, and so is skipped too.
    let out_row = bitcast<u32>(index) + select(0u, p.length, index < 0) - p.first_row;
    if out_row >= p.rows {
        return;
    }
    let cell = out_row * p.inner + col;
    let bits = updates[at(p.updates, 0u, row, col)];
    let magnitude = bits & 0x7fffffffu;
    if p.is_float == 0u {
        atomicAdd(&cells[cell].low, bits);
    } else if magnitude >= INFINITY {
        atomicOr(&cells[cell].specials, select(1u << (bits >> 31u), 3u, magnitude > INFINITY));
    } else if p.phase == MEASURE {
        // Few updates raise the maximum, so the others need not queue up to write a busy cell.
        if magnitude > atomicLoad(&cells[cell].largest) {
            atomicMax(&cells[cell].largest, magnitude);
        }
    } else {
        let value = to_fixed(bitcast<f32>(bits), shift_of(cell));
        let before = atomicAdd(&cells[cell].low, value.x);
        atomicAdd(&cells[cell].high, value.y + u32(before + value.x < before));
    }
}

{% include "lib/entry.wgsl" %}
