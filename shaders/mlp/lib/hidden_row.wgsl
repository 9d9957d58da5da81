// What the two passes of a hidden layer's finish share: bindings 0 to 3, and a thread's place.
//
// `lanes` neighbouring threads share a row, so that narrow and wide layers both fill a workgroup.

{% include "lib/common.wgsl" %}
{% include "lib/activations.wgsl" %}
{% include "lib/scramble.wgsl" %}
{% include "lib/step_settings.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
{% for name in views %}
    {{ name }}: View,
{% endfor %}
    models: u32,
    count: u32,
    width: u32,
    lanes: u32,
    layer: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> sums: array<f32>;
{% if normalization %}
@group(0) @binding(2) var<storage, read> affine: array<f32>;
{% endif %}
{% if dropout %}
@group(0) @binding(3) var<storage, read> settings: array<StepSettings>;
// For each model. A unit is dropped if its random number is below the threshold.
struct Drop {
    threshold: u32,
    boost: f32,
}
@group(0) @binding(7) var<storage, read> drops: array<Drop>;
{% endif %}

struct Place {
    model: u32,
    row: u32,
    lane: u32,
    // Zero for threads past the last row, which still have to reach every barrier.
    width: u32,
}

fn place_of(group: u32, thread: u32) -> Place {
    let index = group * (256u / p.lanes) + thread / p.lanes;
    let model = index / p.count;
    let width = select(0u, p.width, model < p.models);
    return Place(min(model, p.models - 1u), index % p.count, thread & (p.lanes - 1u), width);
}

// The activation's input, from a sum that has been normalised if need be.
fn stretched(x: f32, model: u32, col: u32) -> f32 {
{% if normalization == "layer" %}
    return x * affine[at(p.affine, model, 0u, col)] + affine[at(p.affine, model, 1u, col)];
{% elif normalization == "rms" %}
    return x * affine[at(p.affine, model, 0u, col)];
{% else %}
    return x;
{% endif %}
}

// Dropout's factor: a function of the step's key and the unit's place, so no mask is stored.
fn survival(own: Place, col: u32) -> f32 {
{% if dropout %}
    let key = (u32(settings[own.model].key_high) << 16u) | u32(settings[own.model].key_low);
    let unit = scramble(own.row * p.width + col + p.layer * 0x9e3779b9u);
    return select(drops[own.model].boost, 0.0, scramble(unit ^ key) < drops[own.model].threshold);
{% else %}
    return 1.0;
{% endif %}
}
