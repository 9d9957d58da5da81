// out[model, i] = table[rows[model, i]], for a table that is split over several buffers.
//
// lib/iterator.wgsl gives a thread its elements. Where the table's vec4s line up with the output's,
// four elements take one row number and one load. One dispatch serves up to four shards, and leaves
// alone the rows that lie in others.

{% include "lib/common.wgsl" %}

struct Params {
    rows: View,
    out: View,
    // The shards differ in their offsets alone.
{% for shard in range(4) %}
    shard{{ shard }}: View,
{% endfor %}
    aligned: u32,
    count: u32,
    width: u32,
    shard_rows: u32,
    first_shard: u32,
{% include "lib/iterator_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> rows: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<{{ "vec4<f32>" if vectors else "f32" }}>;
{% for shard in range(4) %}
@group(0) @binding({{ 3 + shard }}) var<storage, read> shard{{ shard }}: array<vec4<f32>>;
{% endfor %}

{% include "lib/iterator.wgsl" %}

struct Source {
    shard: u32,
    place: u32,
}

fn position_of(number: u32) -> vec3<u32> {
    let row = number / p.width;
    let model = row / p.count;
    return vec3(model, row - model * p.count, number - row * p.width);
}

fn out_place(number: u32) -> u32 {
    let position = position_of(number);
    return at(p.out, position.x, position.y, position.z);
}

fn source_of(number: u32) -> Source {
    let position = position_of(number);
    let row = rows[at(p.rows, 0u, position.x, position.y)];
    let shard = row / p.shard_rows;
    let own = shard - p.first_shard;
    var view = p.shard0;
{% for shard in range(1, 4) %}
    view.offset = select(view.offset, p.shard{{ shard }}.offset, own == {{ shard }}u);
{% endfor %}
    return Source(own, at(view, 0u, row - shard * p.shard_rows, position.z));
}

{% for name, type, component in (("load_vector", "vec4<f32>", ""), ("load", "f32", "[source.place % 4u]")) %}
fn {{ name }}(source: Source) -> {{ type }} {
    var found = {{ type }}();
{% for shard in range(4) %}
    {{ "if" if loop.first else "} else if" }} source.shard == {{ shard }}u {
        found = shard{{ shard }}[source.place / 4u]{{ component }};
{% endfor %}
    }
    return found;
}
{% endfor %}

fn work(group: u32, thread: u32) {
{% for turn in range(turns) %}
    let own{{ turn }} = elements_of(group, thread, {{ turn }}u);
    let out_places{{ turn }} = vec4({% for lane in "xyzw" %}out_place(own{{ turn }}.numbers.{{ lane }}), {% endfor %});
    var values{{ turn }} = vec4(0.0);
    var shards{{ turn }} = vec4(0u);
{% endfor %}
{% if vectors %}
    if p.aligned == 1u {
{% for turn in range(turns) %}
        let source{{ turn }} = source_of(own{{ turn }}.numbers.x);
        shards{{ turn }} = vec4(source{{ turn }}.shard);
{% endfor %}
{% for turn in range(turns) %}
        values{{ turn }} = load_vector(source{{ turn }});
{% endfor %}
    } else
{% endif %}
    {
{% for turn in range(turns) %}
{% for lane in "xyzw" %}
        let {{ lane }}{{ turn }} = source_of(own{{ turn }}.numbers.{{ lane }});
{% endfor %}
        shards{{ turn }} = vec4({% for lane in "xyzw" %}{{ lane }}{{ turn }}.shard, {% endfor %});
{% endfor %}
{% for turn in range(turns) %}
        values{{ turn }} = vec4({% for lane in "xyzw" %}load({{ lane }}{{ turn }}), {% endfor %});
{% endfor %}
    }
{% for turn in range(turns) %}
    store_out(out_places{{ turn }}, own{{ turn }}.inside & (shards{{ turn }} < vec4(4u)), values{{ turn }});
{% endfor %}
}

{% include "lib/entry.wgsl" %}
