// A thread's sums: one vec4 for each output of its block. Lanes merge up to four of them at a time.

alias Partial = {{ "vec4<f32>" if block == 1 else "mat4x4<f32>" }};

fn merge(a: Partial, b: Partial) -> Partial {
    return a + b;
}

{% include "lib/merge_lanes.wgsl" %}
