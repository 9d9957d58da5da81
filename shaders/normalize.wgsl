// Softmax, layer normalisation or RMS normalisation of each line.
//
// The lanes of a span gather its statistics, merge them, and go over the span again, by then from
// the cache. For a line of several spans, a first dispatch stores each span's statistics, and in a
// second every span merges them all.

{% include "lib/common.wgsl" %}
{% include "lib/exponentials.wgsl" %}

const WHOLE = 0u;
const GATHER = 1u;
const APPLY = 2u;

struct Params {
    source: View,
    out: View,
{% for name in extras %}
    {{ name }}: View,
{% endfor %}
    phase: u32,
{% if kind == "softmax" %}
    factor: f32,
    // Under a causal mask, line i sees up to element `first_row + i % rows`. Otherwise rows is zero.
    rows: u32,
    first_row: u32,
{% else %}
    epsilon: f32,
{% endif %}
{% include "lib/lane_fields.wgsl" %}
}

// Softmax: the largest value, and the sum of exponentials below it.
// The norms: the mean, the sum of squares around it, and the count.
alias Partial = vec4<f32>;

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage, read_write> partials: array<Partial>;
{% for name in extras %}
@group(0) @binding({{ 3 + loop.index }}) var<storage, read> {{ name }}: array<f32>;
{% endfor %}

{% include "lib/lanes.wgsl" %}
{% include "lib/merge_lanes.wgsl" %}

fn element(own: Place, i: u32) -> f32 {
    var x = source[at(p.source, own.outer, i, own.inner)];
{% if "residual" in extras %}
    x += residual[at(p.residual, own.outer, i, own.inner)];
{% endif %}
    return x;
}

{% if kind == "softmax" %}
const NOTHING = Partial(LOWEST, 0.0, 0.0, 0.0);

fn visible_end(own: Place) -> u32 {
    return min(own.end, select(p.first_row + own.outer % max(p.rows, 1u) + 1u, own.end, p.rows == 0u));
}

fn weight_of(x: f32, top: f32) -> f32 {
    return select(safe_exp((x - top) * p.factor), 0.0, bitcast<u32>(x) == MINUS_INFINITY);
}

fn merge(a: Partial, b: Partial) -> Partial {
    let top = max(a.x, b.x);
    return Partial(top, a.y * weight_of(a.x, top) + b.y * weight_of(b.x, top), 0.0, 0.0);
}

fn gather(own: Place) -> Partial {
    var found = NOTHING;
    for (var i = own.begin + own.lane; i < visible_end(own); i += p.lanes) {
        found.x = max(found.x, element(own, i));
    }
    for (var i = own.begin + own.lane; i < visible_end(own); i += p.lanes) {
        found.y += weight_of(element(own, i), found.x);
    }
    return found;
}

fn apply(own: Place, all: Partial) {
    // A line that is masked throughout has no distribution.
    let factor = select(1.0 / all.y, float_of(NOT_A_NUMBER), all.y == 0.0);
    for (var i = own.begin + own.lane; i < own.end; i += p.lanes) {
        let share = select(0.0, weight_of(element(own, i), all.x), i < visible_end(own));
        out[at(p.out, own.outer, i, own.inner)] = share * factor;
    }
}
{% else %}
const NOTHING = Partial();

// Measured from the line's first element, so that a large common offset costs no digits.
fn pivot_of(own: Place) -> f32 {
    return {{ "element(own, 0u)" if kind == "layer" else "0.0" }};
}

fn merge(a: Partial, b: Partial) -> Partial {
    let share = b.z / max(a.z + b.z, 1.0);
    let gap = b.x - a.x;
    return Partial(a.x + gap * share, a.y + b.y + gap * (gap * a.z * share), a.z + b.z, 0.0);
}

fn gather(own: Place) -> Partial {
    let pivot = pivot_of(own);
    var found = NOTHING;
{% if kind == "layer" %}
    for (var i = own.begin + own.lane; i < own.end; i += p.lanes) {
        found += Partial(element(own, i) - pivot, 0.0, 1.0, 0.0);
    }
    found.x /= max(found.z, 1.0);
{% endif %}
    for (var i = own.begin + own.lane; i < own.end; i += p.lanes) {
        let gap = centred(element(own, i) - pivot, found.x);
        found.y += gap * gap;
    }
    return found;
}

// The select keeps a compiler from adding the mean to the pivot first.
fn centred(x: f32, mean: f32) -> f32 {
    return select(x, 0.0, p.length == 0u) - mean;
}

fn apply(own: Place, all: Partial) {
    let pivot = pivot_of(own);
    let factor = inverseSqrt(all.y / f32(p.length) + p.epsilon);
    for (var i = own.begin + own.lane; i < own.end; i += p.lanes) {
        var y = centred(element(own, i) - pivot, all.x) * factor;
{% if "weight" in extras %}
        y *= weight[at(p.weight, 0u, 0u, i)];
{% endif %}
{% if "bias" in extras %}
        y += bias[at(p.bias, 0u, 0u, i)];
{% endif %}
        out[at(p.out, own.outer, i, own.inner)] = y;
    }
}
{% endif %}

fn work(group: u32, thread: u32) {
    let own = place_of(group, thread);
    let first = (own.outer * p.inner + own.inner) * p.spans;
    var found = NOTHING;
    if own.live && p.phase == APPLY {
        for (var part = own.lane; part < p.spans; part += p.lanes) {
            found = merge(found, partials[first + part]);
        }
    } else if own.live {
        found = gather(own);
    }
    found = merge_lanes(found, own, thread);
    if own.live && p.phase != GATHER {
        apply(own, found);
    } else if own.live && own.lane == 0u {
        partials[first + own.part] = found;
    }
}

{% include "lib/entry.wgsl" %}
