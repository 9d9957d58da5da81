// Starts a tree: picks the fixed-point scales, and asks for the root's histogram. One workgroup.

{% include "lib/tree.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    // (parts, 2): partial sums of the magnitudes of the gradients and of the hessians.
    magnitudes: View,
    parts: u32,
    rows: u32,
    least_rows: u32,
    // Each of these is a fraction and an exponent, since it can lie far outside float32's range.
    penalty: f32,
    least_hessian: f32,
    smoothing: f32,
    penalty_exponent: i32,
    least_hessian_exponent: i32,
    smoothing_exponent: i32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> magnitudes: array<f32>;
@group(0) @binding(2) var<storage, read_write> plan: Plan;
@group(0) @binding(3) var<storage, read_write> nodes: array<Node>;

// Past these bounds a number is as good as nothing, or as everything, beside any sum of hessians.
fn in_hessian_units(fraction: f32, exponent: i32, shift: i32) -> f32 {
    return fraction * power_of_two(clamp(exponent + shift - 61, -90, 40));
}

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    var own = vec2(0.0);
    for (var part = thread; part < p.parts; part += 256u) {
        own += vec2(magnitudes[at(p.magnitudes, 0u, part, 0u)], magnitudes[at(p.magnitudes, 0u, part, 1u)]);
    }
    let gradients = sum_over_lanes(own.x, thread, 256u);
    let hessians = sum_over_lanes(own.y, thread, 256u);
    if thread > 0u {
        return;
    }
    let shift = shift_for(hessians);
    let overflowed = min(shift, shift_for(gradients)) == shift_for(3.0e38) - 1;
    let least_hessian = in_hessian_units(p.least_hessian, p.least_hessian_exponent, shift);
    // A root that is too light is not searched, so it uses up no feature mask.
    let is_heavy = hessians * power_of_two(max(shift - 61, -126)) >= least_hessian;
    let searches = u32(p.rows / 2u >= p.least_rows && is_heavy && !overflowed);
    plan = Plan(
        Request(shift_for(gradients), shift, 1u, array(0u, 0u), array(p.rows * searches, 0u)),
        0u,
        0u,
        1u,
        searches,
        u32(overflowed),
        in_hessian_units(p.penalty, p.penalty_exponent, shift),
        least_hessian,
        in_hessian_units(p.smoothing, p.smoothing_exponent, shift),
    );
    nodes[0] = Node(0u, 0u, 0u, 0u, searches, Split());
}
