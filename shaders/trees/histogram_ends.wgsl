// The two ends of a histogram of resident arrays. Before it, one thread picks the scales and writes
// the request. After it, a thread turns one bin's totals into floats and a count.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/histogram_request.wgsl" %}
{% include "lib/scaled.wgsl" %}

struct Params {
    gradient_sums: View,
    hessian_sums: View,
    counts: View,
    rows: u32,
    // Enough bits to count the rows.
    headroom: i32,
    // Zero before the histogram.
    size: u32,
    bins: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
// The largest finite magnitudes of the gradients and of the hessians.
@group(0) @binding(1) var<storage, read> largest: vec2<f32>;
@group(0) @binding(2) var<storage, read> totals: array<u32>;
@group(0) @binding(3) var<storage, read_write> request: Request;
@group(0) @binding(4) var<storage, read_write> gradient_sums: array<f32>;
@group(0) @binding(5) var<storage, read_write> hessian_sums: array<f32>;
@group(0) @binding(6) var<storage, read_write> counts: array<u32>;
// As histogram_specials.wgsl leaves them.
@group(0) @binding(7) var<storage, read> specials: array<u32>;

fn sum_at(place: u32, marks: u32, shift: i32) -> f32 {
    let value = scaled(from_fixed(vec2(totals[place], totals[place + 1u])), -shift);
    let special = select(select(NOT_A_NUMBER, MINUS_INFINITY, marks == 2u), INFINITY, marks == 1u);
    return select(value, float_of(special), marks != 0u);
}

fn work(group: u32, thread: u32) {
    let number = group * 256u + thread;
    let shifts = vec2(shift_for(largest.x), shift_for(largest.y)) - p.headroom;
    if p.size == 0u && number == 0u {
        request = Request(shifts.x, shifts.y, 1u, array(0u, 0u), array(p.rows, 0u));
    } else if number < p.size {
        let feature = number / p.bins;
        let bin = number % p.bins;
        gradient_sums[at(p.gradient_sums, 0u, feature, bin)] = sum_at(5u * number, specials[number] & 3u, shifts.x);
        hessian_sums[at(p.hessian_sums, 0u, feature, bin)] = sum_at(5u * number + 2u, specials[number] >> 2u, shifts.y);
        counts[at(p.counts, 0u, feature, bin)] = totals[5u * number + 4u];
    }
}

{% include "lib/entry.wgsl" %}
