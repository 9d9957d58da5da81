// Shares the outputs' elements out over workgroups of 256. A thread takes four on each of its turns.
//
// With `vectors`, the four are one vec4 of the outputs' buffers, which no other thread touches.
// Otherwise they lie 256 apart, and the outputs are arrays of scalars: on Metal, a store to one
// component of a vector may write back the others. Params needs the fields of lib/walk_fields.wgsl.

struct Elements {
    // In C order. One that is not inside the outputs repeats one that is, so it is safe to load.
    numbers: vec4<u32>,
    inside: vec4<bool>,
}

fn elements_of(group: u32, thread: u32, turn: u32) -> Elements {
{% if vectors %}
    let vector = (group * {{ turns }}u + turn) * 256u + thread;
    var run = 0u;
    if p.runs > 1u {
        run = vector / p.per_run;
    }
    let wanted = 4u * (vector - run * p.per_run) + vec4(0u, 1u, 2u, 3u);
    let within = clamp(wanted, vec4(p.phase), vec4(p.phase + p.run - 1u));
    let numbers = min(run, p.runs - 1u) * p.run + within - p.phase;
    return Elements(numbers, (within == wanted) & vec4(run < p.runs));
{% else %}
    let wanted = (group * {{ turns }}u + turn) * 1024u + thread + vec4(0u, 256u, 512u, 768u);
    return Elements(min(wanted, vec4(p.size - 1u)), wanted < vec4(p.size));
{% endif %}
}

{% for name, type, in_bytes in outputs %}
fn store_{{ name }}(places: vec4<u32>, inside: vec4<bool>, values: vec4<{{ type }}>) {
{% if vectors %}
    if all(inside) {
{% if in_bytes %}
        atomicStore(&{{ name }}[places.x / 4u], word_of(values));
{% else %}
        {{ name }}[places.x / 4u] = values;
{% endif %}
        return;
    }
{% endif %}
{% for lane in "xyzw" %}
    if inside.{{ lane }} {
{% if in_bytes %}
        store_byte_{{ name }}({{ "places.x / 4u * 4u + %du" % loop.index0 if vectors else "places." ~ lane }}, values.{{ lane }});
{% elif vectors %}
        {{ name }}[places.x / 4u].{{ lane }} = values.{{ lane }};
{% else %}
        {{ name }}[places.{{ lane }}] = values.{{ lane }};
{% endif %}
    }
{% endfor %}
}
{% endfor %}
