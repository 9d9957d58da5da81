// Reduces each span of each line to one value. The host repeats this until one span is left.
//
// What lib/lanes.wgsl shares out are vec4s: four neighbours in a line if the lines lie along memory,
// and otherwise an element from each of four neighbouring lines. A thread loads four vec4s before it
// uses any. The order of a sum does not depend on where in memory a line begins.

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
    reading: u32,
    // The length, in elements, of the axis that is cut into vec4s.
    extent: u32,
{% include "lib/lane_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<Four>;
@group(0) @binding(2) var<storage, read_write> out: array<{{ type }}>;
{% if kind == "argmax" %}
@group(0) @binding(3) var<storage, read> origins: array<u32>;
@group(0) @binding(4) var<storage, read_write> places: array<u32>;
{% endif %}

alias Four = vec4<{{ type }}>;

{% if kind == "sum" %}
alias Partial = Four;

fn partial_of(values: Four, numbers: vec4<u32>, inside: vec4<bool>) -> Partial {
    return select(Four(), values, inside);
}

fn merge(a: Partial, b: Partial) -> Partial {
    return a + b;
}

fn values_of(total: Partial) -> Four {
    return {{ "select(total / p.divisor, total, p.divisor == 1.0)" if type == "f32" else "total" }};
}
{% else %}
// Values are compared as integer keys, of which the largest wins. As in NumPy, NaN beats all.
const LEAST_KEY = -0x7fffffff - 1;

struct Partial {
    keys: vec4<i32>,
{% if kind == "argmax" %}
    numbers: vec4<u32>,
{% endif %}
}

// Maps the bits of values to keys, and keys back to bits.
fn reorder(bits: vec4<i32>) -> vec4<i32> {
    return {{ "bits ^ ((bits >> vec4(31u)) & vec4(0x7fffffff))" if type == "f32" else "bits" }};
}

fn partial_of(values: Four, numbers: vec4<u32>, inside: vec4<bool>) -> Partial {
    var keys = {{ "~" if kind == "min" else "" }}reorder(bitcast<vec4<i32>>({{ "abs(values)" if kind == "magnitude" else "values" }}));
{% if type == "f32" %}
    keys = select(keys, vec4(0x7fffffff), is_nan4(values));
{% endif %}
{% if type == "f32" and kind == "argmax" %}
    // The two zeros tie.
    keys = select(keys, vec4(0), keys == vec4(-1));
{% endif %}
    keys = select(vec4(LEAST_KEY), keys, inside);
    return Partial(keys{{ ", select(vec4(0xffffffffu), numbers, inside)" if kind == "argmax" else "" }});
}

fn merge(a: Partial, b: Partial) -> Partial {
{% if kind == "argmax" %}
    let b_wins = (b.keys > a.keys) | ((b.keys == a.keys) & (b.numbers < a.numbers));
    return Partial(max(a.keys, b.keys), select(a.numbers, b.numbers, b_wins));
{% else %}
    return Partial(max(a.keys, b.keys));
{% endif %}
}

fn values_of(total: Partial) -> Four {
    return bitcast<Four>(reorder({{ "~" if kind == "min" else "" }}total.keys));
}
{% endif %}

{% include "lib/lanes.wgsl" %}
{% include "lib/load_four.wgsl" %}
{% include "lib/merge_lanes.wgsl" %}

fn work(group: u32, thread: u32) {
    let own = place_of(group, thread);
    let along = p.along == 1u;
    let inner = own.inner * select(4u, 1u, along);
    let start = at(p.source, own.outer, 0u, inner);
    let step = select(p.source.col, p.source.row, along);
    var total = partial_of(Four(), vec4(0u), vec4(false));
    for (var first = own.begin + own.lane; first < own.end; first += 4u * p.lanes) {
        // Nothing beyond the view is asked for: the span's last vec4 and the axis's last element
        // stand in, and are masked afterwards.
        let wanted = first + COMPONENTS * p.lanes;
        let i = min(wanted, vec4(own.end - 1u));
        let last = min(vec4(3u), p.extent - 1u - 4u * select(vec4(own.inner), i, along));
        let place = start + i * (select(1u, 4u, along) * p.source.row);
{% for k in "xyzw" %}
        var {{ k }} = Four();
{% endfor %}
{% for way in ("aligned", "shifted", "strided") %}
        {{ "" if loop.first else "} else " }}{{ "" if loop.last else "if p.reading == %s " % way|upper }}{
{% for k in "xyzw" %}
            {{ k }} = load_{{ way }}(place.{{ k }}, step, last.{{ k }});
{% endfor %}
{% endfor %}
        }
        let counts = select(vec4(0u), last + 1u, wanted == i);
{% for k in "xyzw" %}
        let of_{{ k }} = partial_of({{ k }}, select(vec4(i.{{ k }}), 4u * i.{{ k }} + COMPONENTS, along), COMPONENTS < vec4(counts.{{ k }}));
{% endfor %}
        total = merge(total, merge(merge(of_x, of_y), merge(of_z, of_w)));
    }
    total = merge_lanes(total, own, thread);
    if !own.live || own.lane > 0u {
        return;
    }

    if along {
{% for order in ("zwxy", "yxwz") %}
{% if kind == "sum" %}
        total = merge(total, total.{{ order }});
{% else %}
        total = merge(total, Partial(total.keys.{{ order }}{{ ", total.numbers." ~ order if kind == "argmax" else "" }}));
{% endif %}
{% endfor %}
    }
    // As bits: when FXC indexes a float vector, a NaN in one component spoils the others.
    let bits = bitcast<vec4<u32>>(values_of(total));
    for (var c = 0u; c < select(min(4u, p.extent - inner), 1u, along); c++) {
        out[at(p.out, own.outer, own.part, inner + c)] = bitcast<{{ type }}>(bits[c]);
{% if kind == "argmax" %}
        var number = total.numbers[c];
        if p.has_origins == 1u {
            number = origins[at(p.origins, own.outer, number, inner + c)];
        }
        places[at(p.places, own.outer, own.part, inner + c)] = number;
{% endif %}
    }
}

{% include "lib/entry.wgsl" %}
