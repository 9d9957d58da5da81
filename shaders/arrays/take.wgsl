// out[a, i, b] = source[a, indices[i], b].
//
// lib/iterator.wgsl gives a thread its elements. Where the source's vec4s line up with the
// output's, four elements take one index and one load.

{% include "lib/common.wgsl" %}

struct Params {
    source: View,
    indices: View,
    out: View,
    aligned: u32,
    count: u32,
    inner: u32,
    length: u32,
{% include "lib/iterator_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<{{ "u32" if byte_outputs else "vec4<i32>" }}>;
@group(0) @binding(2) var<storage, read> indices: array<i32>;
@group(0) @binding(3) var<storage, read_write> out: array<{{ "atomic<u32>" if byte_outputs else "vec4<i32>" if vectors else "i32" }}>;

{% include "lib/bytes.wgsl" %}
{% include "lib/iterator.wgsl" %}

fn position_of(number: u32) -> vec3<u32> {
    let row = number / p.inner;
    let a = row / p.count;
    return vec3(a, row - a * p.count, number - row * p.inner);
}

fn out_place(number: u32) -> u32 {
    let position = position_of(number);
    return at(p.out, position.x, position.y, position.z);
}

fn source_place(number: u32) -> u32 {
    let position = position_of(number);
    let index = indices[at(p.indices, 0u, 0u, position.y)];
    return at(p.source, position.x, bitcast<u32>(index) + select(0u, p.length, index < 0), position.z);
}

fn load(place: u32) -> i32 {
    return {{ "byte_of(source[place / 4u], place)" if byte_outputs else "source[place / 4u][place % 4u]" }};
}

fn work(group: u32, thread: u32) {
{% for turn in range(turns) %}
    let own{{ turn }} = elements_of(group, thread, {{ turn }}u);
    let out_places{{ turn }} = vec4({% for lane in "xyzw" %}out_place(own{{ turn }}.numbers.{{ lane }}), {% endfor %});
    var values{{ turn }} = vec4(0);
{% endfor %}
{% if vectors %}
    if p.aligned == 1u {
{% for turn in range(turns) %}
        let place{{ turn }} = source_place(own{{ turn }}.numbers.x);
{% endfor %}
{% for turn in range(turns) %}
        values{{ turn }} = {{ "bytes_of" if byte_outputs else "" }}(source[place{{ turn }} / 4u]);
{% endfor %}
    } else
{% endif %}
    {
{% for turn in range(turns) %}
        let places{{ turn }} = vec4({% for lane in "xyzw" %}source_place(own{{ turn }}.numbers.{{ lane }}), {% endfor %});
{% endfor %}
{% for turn in range(turns) %}
        values{{ turn }} = vec4({% for lane in "xyzw" %}load(places{{ turn }}.{{ lane }}), {% endfor %});
{% endfor %}
    }
{% for turn in range(turns) %}
    store_out(out_places{{ turn }}, own{{ turn }}.inside, values{{ turn }});
{% endfor %}
}

{% include "lib/entry.wgsl" %}
