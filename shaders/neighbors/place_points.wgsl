// Centres and clips rows, moves each to its place in a shard, and gives it its terms of the bound.
//
// A row has `lanes` neighbouring threads, a power of two, which add up its norm in a tree.

{% include "lib/common.wgsl" %}

struct Params {
    source: View,
    places: View,
    coordinates: View,
    count: u32,
    width: u32,
    lanes: u32,
    first_row: u32,
    // 0 stands for infinity.
    power: f32,
    reach: f32,
    error: f32,
    floor: f32,
    unbounded: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read> centre: array<f32>;
@group(0) @binding(3) var<storage, read> places: array<u32>;
@group(0) @binding(4) var<storage, read_write> coordinates: array<f32>;
@group(0) @binding(5) var<storage, read_write> terms: array<vec2<f32>>;
@group(0) @binding(6) var<storage, read_write> numbers: array<u32>;

// The floats' bits. Metal can miss what another thread alone wrote, unless it is an atomic.
var<workgroup> partial_sizes: array<atomic<u32>, 256>;

// By the bits, because the host's cast may have overflowed, and fast-math assumes that it did not.
fn clipped(x: f32, reach: f32) -> f32 {
    let bits = bitcast<u32>(x);
    return bitcast<f32>((bits & 0x80000000u) | min(bits & 0x7fffffffu, bitcast<u32>(reach)));
}

fn power_of(x: f32, exponent: f32) -> f32 {
    if x < 1.2e-38 {
        return 0.0;
    }
    return pow(x, exponent);
}

fn combined(a: f32, b: f32) -> f32 {
    return select(a + b, max(a, b), p.power == 0.0);
}

fn work(group: u32, thread: u32) {
    let lane = thread & (p.lanes - 1u);
    let row = (256u / p.lanes) * group + thread / p.lanes;
    let place = places[p.places.offset + min(row, p.count - 1u)];
    let uses_pow = p.power != 0.0 && p.power != 1.0 && p.power != 2.0;
    var size = 0.0;
    for (var col = lane; col < select(0u, p.width, row < p.count); col += p.lanes) {
        let given = clipped(source[at(p.source, 0u, row, col)], -LOWEST);
        let x = clipped(given - centre[col], p.reach);
        coordinates[at(p.coordinates, 0u, place, col)] = x;
        var term = abs(x) * select(1.0, abs(x), p.power == 2.0);
        if uses_pow {
            term = power_of(term, p.power);
        }
        size = combined(size, term);
    }
    atomicStore(&partial_sizes[thread], bitcast<u32>(size));
    for (var gap = p.lanes >> 1u; gap > 0u; gap >>= 1u) {
        workgroupBarrier();
        if lane < gap {
            size = combined(size, bitcast<f32>(atomicLoad(&partial_sizes[thread + gap])));
            atomicStore(&partial_sizes[thread], bitcast<u32>(size));
        }
    }
    if lane == 0u && row < p.count {
        if uses_pow {
            size = power_of(size, 1.0 / p.power);
        }
        let error = p.error * size + p.floor;
        // Half, so that no rounding lets a clipped row pass for a whole one.
        let is_far = size >= 0.5 * p.reach * select(1.0, min(p.reach, 1e18), p.power == 2.0);
        terms[place] = vec2(select(0.0, size, p.power == 2.0) - error, select(2.0 * error, p.unbounded, is_far));
        numbers[place] = p.first_row + row;
    }
}

{% include "lib/entry.wgsl" %}
