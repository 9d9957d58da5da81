// Any formula of elementwise steps, over strided and broadcast operands, in one pass.
//
// A thread takes four elements that lie 256 apart, so that neighbouring threads touch neighbouring
// memory. Axes that all the operands walk evenly come merged, so dense operands need no division.
// Numbers arrive in Params, and an input that is also an output is read through that binding.

{% include "lib/common.wgsl" %}

// Axes are listed innermost first.
struct Params {
    lengths: Axes,
{% for x in arrays %}
    {{ x.name }}_steps: Axes,
    {{ x.name }}: View,
{% endfor %}
{% for x in inputs if not x.name %}
    number{{ x.value }}: {{ x.type }},
{% endfor %}
    rank: u32,
    size: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
{% for x in arrays %}
{% if x.in_bytes %}
@group(0) @binding({{ loop.index }}) var<storage, {{ x.access }}> {{ x.name }}: array<{{ "u32" if x.access == "read" else "atomic<u32>" }}>;
{% else %}
@group(0) @binding({{ loop.index }}) var<storage, {{ x.access }}> {{ x.name }}: array<{{ x.type }}>;
{% endif %}

fn load_{{ x.name }}(place: u32) -> {{ x.type }} {
{% if not x.in_bytes %}
    return {{ x.name }}[place];
{% elif x.access == "read" %}
    return byte_of({{ x.name }}[place / 4u], place);
{% else %}
    return byte_of(atomicLoad(&{{ x.name }}[place / 4u]), place);
{% endif %}
}
{% endfor %}

{% include "lib/bytes.wgsl" %}
{% include "lib/elementwise_functions.wgsl" %}

fn along(axes: Axes, axis: u32) -> u32 {
    return select(axes.low, axes.high, axis >= 4u)[axis % 4u];
}

fn work(group: u32, thread: u32) {
    let numbers = group * 1024u + thread + vec4(0u, 256u, 512u, 768u);
    var rest = min(numbers, vec4(p.size - 1u));
{% for x in arrays %}
    var at_{{ x.name }} = vec4(p.{{ x.name }}.offset);
{% endfor %}
    for (var axis = 0u; axis < p.rank; axis++) {
        var position = rest;
        if axis + 1u < p.rank {
            rest /= along(p.lengths, axis);
            position -= rest * along(p.lengths, axis);
        }
{% for x in arrays %}
        at_{{ x.name }} += position * along(p.{{ x.name }}_steps, axis);
{% endfor %}
    }

{% for x in inputs %}
{% if x.name %}
    let v{{ x.value }} = vec4({% for lane in "xyzw" %}load_{{ x.name }}(at_{{ x.name }}.{{ lane }}), {% endfor %});
{% else %}
    let v{{ x.value }} = vec4(p.number{{ x.value }});
{% endif %}
{% endfor %}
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

{% for lane in "xyzw" %}
    if numbers.{{ lane }} < p.size {
{% for x in arrays if x.access == "read_write" %}
{% if x.in_bytes %}
        store_byte_{{ x.name }}(at_{{ x.name }}.{{ lane }}, i32(v{{ x.value }}.{{ lane }}));
{% else %}
        {{ x.name }}[at_{{ x.name }}.{{ lane }}] = {{ x.type }}(v{{ x.value }}.{{ lane }});
{% endif %}
{% endfor %}
    }
{% endfor %}
}

{% include "lib/entry.wgsl" %}
