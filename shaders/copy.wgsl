// Copies between two strided views of one shape. A thread moves one 32-bit element.

{% include "lib/common.wgsl" %}

// Axes are listed innermost first.
struct Params {
    lengths: Axes,
    source_steps: Axes,
    out_steps: Axes,
    source: View,
    out: View,
    size: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    var rest = group_number(id, grid) * 256u + thread;
    if rest >= p.size {
        return;
    }
    var read_at = p.source.offset;
    var write_at = p.out.offset;
{% for half in ("low", "high") %}
{% for axis in "xyzw" %}
    if rest > 0u {
        let position = rest % p.lengths.{{ half }}.{{ axis }};
        rest /= p.lengths.{{ half }}.{{ axis }};
        read_at += position * p.source_steps.{{ half }}.{{ axis }};
        write_at += position * p.out_steps.{{ half }}.{{ axis }};
    }
{% endfor %}
{% endfor %}
    out[write_at] = source[read_at];
}
