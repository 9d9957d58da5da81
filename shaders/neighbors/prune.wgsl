// Lowers each query's limit to its k-th smallest upper bound, and drops the entries above it.
//
// One workgroup serves each query. It finds that bound four bits at a time, by counting the
// entries that share the bits found so far (a radix select), which takes no longer for a large k.

{% include "lib/common.wgsl" %}

struct Params {
    query_terms: View,
    k: u32,
    capacity: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> query_terms: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read_write> limits: array<f32>;
@group(0) @binding(3) var<storage, read_write> counts: array<u32>;
@group(0) @binding(4) var<storage, read_write> rows: array<u32>;
@group(0) @binding(5) var<storage, read_write> bounds: array<vec2<f32>>;

const THREADS = 64u;

// Sixteen counters for each of the eight digits.
var<workgroup> tallies: array<atomic<u32>, 128>;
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

fn kth_upper_bound(start: u32, count: u32, thread: u32) -> f32 {
    var prefix = 0u;
    var known = 0u;
    var rank = p.k;
    for (var digit = 0u; digit < 8u; digit++) {
        let shift = 28u - 4u * digit;
        for (var i = thread; i < count; i += THREADS) {
            let key = key_of(bounds[start + i].y);
            if (key & known) == prefix {
                atomicAdd(&tallies[16u * digit + ((key >> shift) & 15u)], 1u);
            }
        }
        workgroupBarrier();
        var value = 0u;
        for (; value < 15u; value++) {
            let tally = atomicLoad(&tallies[16u * digit + value]);
            if rank <= tally {
                break;
            }
            rank -= tally;
        }
        prefix |= value << shift;
        known |= 15u << shift;
    }
    return value_of(prefix);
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
    atomicStore(&tallies[thread], 0u);
    atomicStore(&tallies[thread + THREADS], 0u);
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
    let limit = min(limits[query], kth_upper_bound(start, count, thread) + slack);

    // Survivors move toward the front, over entries that every thread has already read.
    for (var first = 0u; first < count; first += THREADS) {
        let i = min(first + thread, count - 1u);
        let row = rows[start + i];
        let own = bounds[start + i];
        storageBarrier();
        if first + thread < count && own.x <= limit {
            let place = start + atomicAdd(&kept, 1u);
            rows[place] = row;
            bounds[place] = own;
        }
        workgroupBarrier();
    }
    if thread == 0u {
        counts[query] = atomicLoad(&kept);
        limits[query] = limit;
    }
}
