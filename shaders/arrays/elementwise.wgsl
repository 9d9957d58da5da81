// Any formula of elementwise steps, over strided and broadcast operands, in one pass.
//
// lib/iterator.wgsl gives a thread its elements, and it loads all of them before it uses any. An
// array whose vec4s line up with the outputs' is read 128 bits at a time. Axes that all the
// operands walk evenly come merged, so dense operands need no division. Numbers arrive in Params,
// and an input that is also an output is read through that binding.

{% include "lib/common.wgsl" %}

// Axes are listed outermost first.
struct Params {
    lengths: Axes,
{% for x in arrays %}
    {{ x.name }}_strides: Axes,
    {{ x.name }}: View,
{% endfor %}
{% for x in loaded %}
    {{ x.name }}_aligned: u32,
{% endfor %}
    all_aligned: u32,
{% for x in inputs if not x.name %}
    number{{ x.value }}: {{ x.type }},
{% endfor %}
    rank: u32,
{% include "lib/iterator_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
{% for x in arrays %}
{% if x.in_bytes %}
@group(0) @binding({{ loop.index }}) var<storage, {{ x.access }}> {{ x.name }}: array<{{ "u32" if x.access == "read" else "atomic<u32>" }}>;

fn load_{{ x.name }}(place: u32) -> i32 {
    return byte_of({{ ("%s[place / 4u]" if x.access == "read" else "atomicLoad(&%s[place / 4u])") % x.name }}, place);
}

fn load_vector_{{ x.name }}(place: u32) -> vec4<i32> {
    return bytes_of({{ ("%s[place / 4u]" if x.access == "read" else "atomicLoad(&%s[place / 4u])") % x.name }});
}
{% elif vectors %}
@group(0) @binding({{ loop.index }}) var<storage, {{ x.access }}> {{ x.name }}: array<vec4<{{ x.type }}>>;

fn load_{{ x.name }}(place: u32) -> {{ x.type }} {
    return {{ x.name }}[place / 4u][place % 4u];
}

fn load_vector_{{ x.name }}(place: u32) -> vec4<{{ x.type }}> {
    return {{ x.name }}[place / 4u];
}
{% else %}
@group(0) @binding({{ loop.index }}) var<storage, {{ x.access }}> {{ x.name }}: array<{{ x.type }}>;

fn load_{{ x.name }}(place: u32) -> {{ x.type }} {
    return {{ x.name }}[place];
}
{% endif %}
{% endfor %}

{% include "lib/bytes.wgsl" %}
{% include "lib/iterator.wgsl" %}
{% include "lib/elementwise_functions.wgsl" %}

struct Places {
{% for x in arrays %}
    {{ x.name }}: vec4<u32>,
{% endfor %}
}

fn along(axes: Axes, axis: u32) -> u32 {
    return select(axes.low, axes.high, axis >= 4u)[axis % 4u];
}

fn places_of(numbers: vec4<u32>) -> Places {
    var places = Places({% for x in arrays %}vec4(p.{{ x.name }}.offset), {% endfor %});
    var rest = numbers;
    for (var axis = p.rank - 1u; axis > 0u; axis--) {
        let outer = rest / along(p.lengths, axis);
        let position = rest - outer * along(p.lengths, axis);
        rest = outer;
{% for x in arrays %}
        places.{{ x.name }} += position * along(p.{{ x.name }}_strides, axis);
{% endfor %}
    }
{% for x in arrays %}
    places.{{ x.name }} += rest * p.{{ x.name }}_strides.low.x;
{% endfor %}
    return places;
}

fn finish(places: Places, inside: vec4<bool>, {% for x in inputs %}v{{ x.value }}: vec4<{{ x.type }}>, {% endfor %}) {
{% for step in steps %}
    let v{{ inputs|length + loop.index0 }} = as_{{ step.result }}({{ step.name }}_{{ "f32" if step.within == "float32" else "i32" }}(
{% for value in step.values %}
{% if step.name == "where" and loop.first %}
        (v{{ value }} != vec4(0)) | is_nan4(vec_f32(v{{ value }})),
{% else %}
        vec_{{ "f32" if step.within == "float32" else "i32" }}(v{{ value }}),
{% endif %}
{% endfor %}
    ));
{% endfor %}
{% for x in arrays if x.access == "read_write" %}
    store_{{ x.name }}(places.{{ x.name }}, inside, vec_{{ x.type }}(v{{ x.value }}));
{% endfor %}
}

fn work(group: u32, thread: u32) {
{% for turn in range(turns) %}
    let own{{ turn }} = elements_of(group, thread, {{ turn }}u);
    let places{{ turn }} = places_of(own{{ turn }}.numbers);
{% endfor %}

{% for x in loaded %}
{% for turn in range(turns) %}
    var {{ x.name }}_values{{ turn }} = vec_{{ x.type }}();
{% endfor %}
{% endfor %}
{% if vectors %}
    // The usual case has a branch to itself, as compilers may wait for a load where its branch ends.
    if p.all_aligned == 1u {
{% for x in loaded %}
{% for turn in range(turns) %}
        {{ x.name }}_values{{ turn }} = load_vector_{{ x.name }}(places{{ turn }}.{{ x.name }}.x);
{% endfor %}
{% endfor %}
    } else
{% endif %}
    {
{% for x in loaded %}
{% if vectors and loaded|length > 1 %}
        if p.{{ x.name }}_aligned == 1u {
{% for turn in range(turns) %}
            {{ x.name }}_values{{ turn }} = load_vector_{{ x.name }}(places{{ turn }}.{{ x.name }}.x);
{% endfor %}
        } else
{% endif %}
        {
{% for turn in range(turns) %}
            {{ x.name }}_values{{ turn }} = vec4({% for lane in "xyzw" %}load_{{ x.name }}(places{{ turn }}.{{ x.name }}.{{ lane }}), {% endfor %});
{% endfor %}
        }
{% endfor %}
    }

{% for turn in range(turns) %}
    finish(places{{ turn }}, own{{ turn }}.inside, {% for x in inputs %}{{ "%s_values%d" % (x.name, turn) if x.name else "vec4(p.number%d)" % x.value }}, {% endfor %});
{% endfor %}
}

{% include "lib/entry.wgsl" %}
