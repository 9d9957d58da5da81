// Adds the spans' partial Gram matrices to a running total, a vector to a thread.
//
// The total is two planes of float32: the rounded sum, and what its roundings have dropped.

{% include "lib/common.wgsl" %}

// The size counts vectors.
struct Params {
    size: u32,
    spans: u32,
    zero: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> partials: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> rounded: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> dropped: array<vec4<f32>>;

// Hides where a value came from. Compilers would otherwise simplify a rounding error to zero.
fn opaque(x: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(x) ^ vec4(p.zero));
}

fn work(group: u32, thread: u32) {
    let i = group * 256u + thread;
    if i >= p.size {
        return;
    }
    var sum = rounded[i];
    var error = dropped[i];
    for (var span = 0u; span < p.spans; span++) {
        let term = partials[span * p.size + i];
        // Dekker's two-sum, which needs the larger operand first.
        let swaps = abs(term) > abs(sum);
        let large = select(sum, term, swaps);
        let small = select(term, sum, swaps);
        sum = opaque(large + small);
        error += opaque(small - opaque(sum - large));
    }
    rounded[i] = sum;
    dropped[i] = error;
}

{% include "lib/entry.wgsl" %}
