// Copies the nodes' rows, weights and targets to their places, and finds each node's scales.
//
// A thread takes a run. Under squared error a target becomes its float64 difference from one of the
// node's own, so float32 keeps its digits however far from zero the node lies.

{% include "lib/float64.wgsl" %}
{% include "lib/forest.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    outputs: u32,
    regresses: u32,
    centres: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> rows: array<u32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
// The words of a float64, or a class and a zero.
@group(0) @binding(4) var<storage, read> targets: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read_write> owners: array<u32>;
@group(0) @binding(6) var<storage, read_write> samples: array<u32>;

fn owner_of(run: u32) -> u32 {
    var found = 0u;
    for (var step = 1u << firstLeadingBit(p.node_count); step > 0u; step >>= 1u) {
        let probe = min(found + step, p.node_count - 1u);
        found = select(found, probe, nodes[probe].first_run <= run);
    }
    return found;
}

fn is_below(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(a.y | 0x80000000u, ~a.y, i32(a.y) < 0) < select(b.y | 0x80000000u, ~b.y, i32(b.y) < 0);
}

// Near enough to the median, which is seldom an outlier.
fn middle_of(a: vec2<u32>, b: vec2<u32>, c: vec2<u32>) -> vec2<u32> {
    return select(select(c, a, is_below(b, a) == is_below(a, c)), b, is_below(a, b) == is_below(b, c));
}

// Rounds a float64 that is not too large for float32.
fn narrow(a: vec2<u32>) -> f32 {
    let size = a.y & 0x7fffffffu;
    let bits = (((size - 0x38000000u) << 3u) | (a.x >> 29u)) + ((a.x >> 28u) & 1u);
    return float_of(select(0u, bits | (a.y & 0x80000000u), size >= 0x38100000u));
}

fn work(group: u32, thread: u32) {
    let run = group * 256u + thread;
    if run >= p.runs {
        return;
    }
    let owner = owner_of(run);
    owners[run] = owner;
    let start = nodes[owner].start;
    let count = nodes[owner].count;
    let first = 8u * (run - nodes[owner].first_run);
    let stride = p.outputs + 2u;

    var top_weight = 0u;
    for (var i = 0u; i < 8u; i++) {
        let entry = start + min(first + i, count - 1u);
        let weight = select(0u, bitcast<u32>(weights[entry]), first + i < count);
        samples[(8u * run + i) * stride] = rows[entry];
        samples[(8u * run + i) * stride + 1u] = weight;
        top_weight = max(top_weight, weight);
    }

    var top_value = 0u;
    var is_mixed = false;
    let probes = vec3(rows[start], rows[start + count / 2u], rows[start + count - 1u]) * p.outputs;
    for (var output = 0u; output < p.outputs; output++) {
        let middle = middle_of(targets[probes.x + output], targets[probes.y + output], targets[probes.z + output]);
        let origin = select(vec2(0u), middle ^ vec2(0u, 0x80000000u), p.centres == 1u);
        for (var i = 0u; i < 8u; i++) {
            let sample = (8u * run + i) * stride;
            let own = targets[samples[sample] * p.outputs + output];
            is_mixed = is_mixed || any(own != middle);
            var word = own.x;
            if p.regresses == 1u {
                word = bitcast<u32>(float_of(samples[sample + 1u]) * narrow(add_float64(own, origin)));
                top_value = max(top_value, word & 0x7fffffffu);
            }
            samples[sample + 2u + output] = word;
        }
    }

    // A large node has thousands of runs, and few of them raise its maxima.
    top_value = select(top_weight, top_value, p.regresses == 1u);
{% for field in ("top_weight", "top_value", "is_mixed") %}
    if u32({{ field }}) > atomicLoad(&nodes[owner].{{ field }}) {
        atomicMax(&nodes[owner].{{ field }}, u32({{ field }}));
    }
{% endfor %}
}

{% include "lib/entry.wgsl" %}
