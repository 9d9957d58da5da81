// Reduces each span of each line to one value. The host repeats this until one span is left.

{% include "lib/common.wgsl" %}

struct Params {
    source: View,
    out: View,
{% if kind == "argmax" %}
    // Where each value of `source` came from, unless this is the first pass.
    origins: View,
    places: View,
    has_origins: u32,
{% endif %}
    divisor: f32,
{% include "lib/lane_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<{{ type }}>;
@group(0) @binding(2) var<storage, read_write> out: array<{{ type }}>;
{% if kind == "argmax" %}
@group(0) @binding(3) var<storage, read> origins: array<u32>;
@group(0) @binding(4) var<storage, read_write> places: array<u32>;
{% endif %}

const NOWHERE = 0xffffffffu;
struct Partial {
    value: {{ type }},
    place: u32,
}
{% include "lib/lanes.wgsl" %}
{% include "lib/merge_lanes.wgsl" %}

fn merge(a: Partial, b: Partial) -> Partial {
{% if kind == "sum" %}
    return Partial(a.value + b.value, 0u);
{% else %}
    var b_wins = b.value {{ "<" if kind == "min" else ">" }} a.value || (b.value == a.value && b.place < a.place);
{% if type == "f32" %}
    // As in NumPy, the first NaN wins.
    if is_nan(a.value) || is_nan(b.value) {
        b_wins = is_nan(b.value) && (!is_nan(a.value) || b.place < a.place);
    }
{% endif %}
    if b.place != NOWHERE && (b_wins || a.place == NOWHERE) {
        return b;
    }
    return a;
{% endif %}
}

fn work(group: u32, thread: u32) {
    let own = place_of(group, thread);
    var total = Partial({{ type }}(0), NOWHERE);
    for (var i = own.begin + own.lane; i < own.end; i += p.lanes) {
        var next = Partial(source[at(p.source, own.outer, i, own.inner)], i);
{% if kind == "magnitude" %}
        next.value = abs(next.value);
{% elif kind == "argmax" %}
        if p.has_origins == 1u {
            next.place = origins[at(p.origins, own.outer, i, own.inner)];
        }
{% endif %}
        total = merge(total, next);
    }
    total = merge_lanes(total, own, thread);
    if own.live && own.lane == 0u {
{% if kind == "sum" and type == "f32" %}
        if p.divisor != 1.0 {
            total.value /= p.divisor;
        }
{% elif kind == "argmax" %}
        places[at(p.places, own.outer, own.part, own.inner)] = total.place;
{% endif %}
        out[at(p.out, own.outer, own.part, own.inner)] = total.value;
    }
}

{% include "lib/entry.wgsl" %}
