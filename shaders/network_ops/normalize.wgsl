// Softmax, layer normalisation or RMS normalisation of each line.
//
// The lanes of a span gather its statistics, merge them, and go over the span again, by then from
// the cache. For a line of several spans, a first dispatch stores each span's statistics, and in a
// second every span merges them all. A lane takes four elements at a time: with `vectors` one vec4,
// and otherwise four that lie p.lanes apart.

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
alias Stored = {{ "vec4<f32>" if vectors else "f32" }};

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<Stored>;
@group(0) @binding(2) var<storage, read_write> out: array<Stored>;
@group(0) @binding(3) var<storage, read_write> partials: array<Partial>;
{% for name in extras %}
@group(0) @binding({{ 3 + loop.index }}) var<storage, read> {{ name }}: array<Stored>;
{% endfor %}

{% include "lib/lanes.wgsl" %}
{% include "lib/merge_lanes.wgsl" %}
{% include "lib/store_four.wgsl" %}

fn first_of(own: Place) -> u32 {
    return own.begin + {{ "4u * " if vectors else "" }}own.lane;
}

fn four_from(first: u32) -> vec4<u32> {
    return first + COMPONENTS{{ "" if vectors else " * p.lanes" }};
}

// Past the end of the span, its last element stands in.
fn places_in(view: View, own: Place, numbers: vec4<u32>) -> vec4<u32> {
    return at(view, own.outer, 0u, own.inner) + min(numbers, vec4(own.end - 1u)) * view.row;
}

{% for name in ("source",) + extras %}
fn load_{{ name }}(own: Place, numbers: vec4<u32>) -> vec4<f32> {
    let places = places_in(p.{{ name }}, own, numbers);
{% if vectors %}
    return {{ name }}[places.x / 4u];
{% else %}
    return vec4({% for c in "xyzw" %}{{ name }}[places.{{ c }}], {% endfor %});
{% endif %}
}
{% endfor %}

fn elements(own: Place, numbers: vec4<u32>) -> vec4<f32> {
    return load_source(own, numbers){{ " + load_residual(own, numbers)" if "residual" in extras else "" }};
}

fn store(own: Place, numbers: vec4<u32>, values: vec4<f32>) {
    store_out(places_in(p.out, own, numbers), numbers < vec4(own.end), values);
}

fn sum_before(end: u32, numbers: vec4<u32>, values: vec4<f32>) -> f32 {
    let kept = select(vec4(0.0), values, numbers < vec4(end));
    return (kept.x + kept.y) + (kept.z + kept.w);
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

fn weights_of(x: vec4<f32>, top: f32) -> vec4<f32> {
    return vec4({% for c in "xyzw" %}weight_of(x.{{ c }}, top), {% endfor %});
}

fn gather(own: Place) -> Partial {
    let end = visible_end(own);
    var found = NOTHING;
    for (var i = first_of(own); i < end; i += 4u * p.lanes) {
        let numbers = four_from(i);
        let x = select(vec4(LOWEST), elements(own, numbers), numbers < vec4(end));
        found.x = max(found.x, max(max(x.x, x.y), max(x.z, x.w)));
    }
    for (var i = first_of(own); i < end; i += 4u * p.lanes) {
        let numbers = four_from(i);
        found.y += sum_before(end, numbers, weights_of(elements(own, numbers), found.x));
    }
    return found;
}

fn apply(own: Place, all: Partial) {
    // A line that is masked throughout has no distribution.
    let factor = select(1.0 / all.y, float_of(NOT_A_NUMBER), all.y == 0.0);
    let end = visible_end(own);
    for (var i = first_of(own); i < own.end; i += 4u * p.lanes) {
        let numbers = four_from(i);
        let shares = select(vec4(0.0), weights_of(elements(own, numbers), all.x), numbers < vec4(end));
        store(own, numbers, shares * factor);
    }
}
{% else %}
const NOTHING = Partial();

// Measured from the line's first element, so that a large common offset costs no digits.
fn pivot_of(own: Place) -> f32 {
    return {{ "elements(own, vec4(0u)).x" if kind == "layer" else "0.0" }};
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
    for (var i = first_of(own); i < own.end; i += 4u * p.lanes) {
        let numbers = four_from(i);
        found.x += sum_before(own.end, numbers, elements(own, numbers) - pivot);
        found.z += sum_before(own.end, numbers, vec4(1.0));
    }
    found.x /= max(found.z, 1.0);
{% endif %}
    for (var i = first_of(own); i < own.end; i += 4u * p.lanes) {
        let numbers = four_from(i);
        let gaps = centred(elements(own, numbers) - pivot, found.x);
        found.y += sum_before(own.end, numbers, gaps * gaps);
    }
    return found;
}

// The select keeps a compiler from adding the mean to the pivot first.
fn centred(x: vec4<f32>, mean: f32) -> vec4<f32> {
    return select(x, vec4(0.0), p.length == 0u) - mean;
}

fn apply(own: Place, all: Partial) {
    let pivot = pivot_of(own);
    let factor = inverseSqrt(all.y / f32(p.length) + p.epsilon);
    for (var i = first_of(own); i < own.end; i += 4u * p.lanes) {
        let numbers = four_from(i);
        var y = centred(elements(own, numbers) - pivot, all.x) * factor;
{% if "weight" in extras %}
        y *= load_weight(own, numbers);
{% endif %}
{% if "bias" in extras %}
        y += load_bias(own, numbers);
{% endif %}
        store(own, numbers, y);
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
