// Lowers each query's limit to its k-th smallest upper bound, and drops the entries above it.
//
// One workgroup serves each query. It finds that bound four bits at a time, by counting the
// entries that share the bits found so far (a radix select), which takes no longer for a large k.
//
// Where unequal distances are known to be `gap` apart, scores within half of that are ties. A second
// select then finds the last row that is needed among them, and just k entries stay, that row first.

{% include "lib/common.wgsl" %}

struct Params {
    query_terms: View,
    k: u32,
    capacity: u32,
    gap: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> query_terms: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read_write> limits: array<f32>;
@group(0) @binding(3) var<storage, read_write> counts: array<u32>;
@group(0) @binding(4) var<storage, read_write> rows: array<u32>;
@group(0) @binding(5) var<storage, read_write> bounds: array<vec2<f32>>;

const THREADS = 64u;

// Sixteen counters for each of the eight digits of both selects.
var<workgroup> tallies: array<atomic<u32>, 256>;
var<workgroup> place_of_last: atomic<u32>;
var<workgroup> kept: atomic<u32>;
var<workgroup> listed: atomic<u32>;

// Maps floats to integers of the same order, and back.
fn key_of(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
}

fn value_of(key: u32) -> f32 {
    return bitcast<f32>(select(~key, key & 0x7fffffffu, key >= 0x80000000u));
}

// Orders the entries that are nearer than the k-th score, then its ties by row, then the others.
fn tie_key(score: f32, row: u32, kth: f32) -> u32 {
    let among_ties = select(row + 1u, 0xffffffffu, score > kth + 0.5 * p.gap);
    return select(among_ties, 0u, score <= kth - 0.5 * p.gap);
}

fn kth_key(start: u32, count: u32, thread: u32, of_ties: bool, kth: f32) -> u32 {
    let first = select(0u, 128u, of_ties);
    var prefix = 0u;
    var known = 0u;
    var rank = p.k;
    for (var digit = 0u; digit < 8u; digit++) {
        let shift = 28u - 4u * digit;
        for (var i = thread; i < count; i += THREADS) {
            let own = bounds[start + i];
            var key = key_of(select(own.y, own.x, p.gap > 0.0));
            if of_ties {
                key = tie_key(own.x, rows[start + i], kth);
            }
            if (key & known) == prefix {
                atomicAdd(&tallies[first + 16u * digit + ((key >> shift) & 15u)], 1u);
            }
        }
        workgroupBarrier();
        var value = 0u;
        for (; value < 15u; value++) {
            let tally = atomicLoad(&tallies[first + 16u * digit + value]);
            if rank <= tally {
                break;
            }
            rank -= tally;
        }
        prefix |= value << shift;
        known |= 15u << shift;
    }
    return prefix;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let query = group_number(id, grid);
    if query >= p.groups {
        return;
    }
    for (var i = thread; i < 256u; i += THREADS) {
        atomicStore(&tallies[i], 0u);
    }
    if thread == 0u {
        atomicStore(&kept, 0u);
        atomicStore(&listed, counts[query]);
    }
    let count = workgroupUniformLoad(&listed);
    if count > p.capacity || count < p.k {
        if count > p.capacity && thread == 0u {
            limits[query] = -3.0e38;
        }
        return;
    }
    let start = query * p.capacity;
    let slack = query_terms[p.query_terms.offset / 2u + query].y;
    let kth = value_of(kth_key(start, count, thread, false, 0.0));
    var limit = min(limits[query], kth + slack);
    var last = 0u;
    if p.gap > 0.0 {
        limit = kth + 0.5 * p.gap;
        last = kth_key(start, count, thread, true, kth);
    }

    // Survivors move toward the front, over entries that every thread has already read.
    for (var first = 0u; first < count; first += THREADS) {
        let i = min(first + thread, count - 1u);
        let row = rows[start + i];
        let own = bounds[start + i];
        storageBarrier();
        let key = tie_key(own.x, row, kth);
        if first + thread < count && select(own.x <= limit, key <= last, p.gap > 0.0) {
            let place = start + atomicAdd(&kept, 1u);
            rows[place] = row;
            bounds[place] = own;
            if key == last {
                atomicStore(&place_of_last, place);
            }
        }
        workgroupBarrier();
    }
    storageBarrier();
    if thread == 0u {
        counts[query] = atomicLoad(&kept);
        limits[query] = limit;
        if p.gap > 0.0 {
            let place = atomicLoad(&place_of_last);
            let own = bounds[place];
            rows[place] = rows[start];
            bounds[place] = bounds[start];
            rows[start] = last - 1u;
            bounds[start] = own;
        }
    }
}
