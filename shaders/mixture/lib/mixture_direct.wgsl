// Whitens four features in a thread's registers: by a diagonal, or by a matrix if they are all.

{% include "lib/mixture_offsets.wgsl" %}

struct Component {
    centre: Halves,
    factor: {{ "mat4x4<f32>" if matrix else "vec4<f32>" }},
}

fn load_component(component: u32, vector: u32) -> Component {
    let n = p.count;
    let i = vector * {{ 6 if matrix else 3 }}u * n + component;
{% if matrix %}
    let factor = mat4x4(table[i + 2u * n], table[i + 3u * n], table[i + 4u * n], table[i + 5u * n]);
{% else %}
    let factor = table[i + 2u * n];
{% endif %}
    return Component(Halves(table[i], table[i + n]), factor);
}

fn whitened(row: u32, vector: u32, own: Component) -> vec4<f32> {
    return bounded(own.factor * offset_of(load_row(row, vector), own.centre, i32(p.k - 4u * vector)));
}
