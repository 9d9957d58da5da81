// Each row's squared Mahalanobis distance from each diagonal or narrow component.
//
// A thread takes four rows and one component. Neighbouring threads share their rows.

{% include "lib/common.wgsl" %}

struct Params {
{% include "lib/mixture_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(4) var<storage, read_write> squares: array<f32>;

{% include "lib/mixture_direct.wgsl" %}

fn work(index: u32) {
    let component = index % p.count;
    let first = index / p.count * 4u;
{% for r in range(4) %}
    var sum_{{ r }} = vec4(0.0);
{% endfor %}
    for (var vector = 0u; 4u * vector < p.k; vector++) {
        let own = load_component(component, vector);
{% for r in range(4) %}
        let white_{{ r }} = whitened(min(first + {{ r }}u, p.m - 1u), vector, own);
        sum_{{ r }} = fma(white_{{ r }}, white_{{ r }}, sum_{{ r }});
{% endfor %}
    }
{% for r in range(4) %}
    if first + {{ r }}u < p.m {
        squares[(first + {{ r }}u) * p.count + component] = dot(sum_{{ r }}, vec4(1.0));
    }
{% endfor %}
}

{% include "lib/mixture_entry.wgsl" %}
