// The weighted, whitened moments of diagonal or narrow components, for each span of rows.
//
// A thread takes four features of one component through one span.

{% include "lib/common.wgsl" %}

struct Params {
{% include "lib/mixture_fields.wgsl" %}
    span: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(4) var<storage, read> shares: array<f32>;
@group(0) @binding(5) var<storage, read_write> partials: array<vec4<f32>>;

{% include "lib/mixture_direct.wgsl" %}

const LINES = {{ 6 if matrix else 3 }}u;

fn work(index: u32) {
    let vectors = ceil_div(p.k, 4u);
    let vector = index % vectors;
    let component = index / vectors % p.count;
    let begin = index / vectors / p.count * p.span;
    if begin >= p.m {
        return;
    }
    let own = load_component(component, vector);
    var count = 0.0;
    var first = vec4(0.0);
{% for line in range(4 if matrix else 1) %}
    var second_{{ line }} = vec4(0.0);
{% endfor %}
    for (var row = begin; row < min(begin + p.span, p.m); row++) {
        let share = shares[row * p.count + component];
        let white = whitened(row, vector, own);
        let weighted = share * white;
        count += share;
        first += weighted;
{% for line in range(4 if matrix else 1) %}
        second_{{ line }} += weighted * white{{ "[%d]" % line if matrix }};
{% endfor %}
    }
    let i = index / vectors * LINES * vectors + vector;
{% for line in range(4 if matrix else 1) %}
    partials[i + {{ line }}u * vectors] = second_{{ line }};
{% endfor %}
    partials[i + (LINES - 2u) * vectors] = first;
    partials[i + (LINES - 1u) * vectors] = vec4(count);
}

{% include "lib/mixture_entry.wgsl" %}
