// Loads a from a convolution's input. Its rows are the output positions of all the images, and its
// depth runs over a group's channels and the kernel's taps. That matrix is never stored.

{% include "lib/windows.wgsl" %}

fn fetch_a(slot: u32, group: u32, origin: u32, k0: u32, k_end: u32) -> vec4<f32> {
    let depth = k0 + slot / {{ x.width // 4 }}u;
    if depth >= k_end {
        return vec4(0.0);
    }
    let rows = min(origin + slot % {{ x.width // 4 }}u * 4u + vec4(0u, 1u, 2u, 3u), vec4(p.m - 1u));
    let steps = p.source_steps.high;
    let planes = depth / volume(p.kernel) * steps.x + group * steps.y + rows / volume(p.out_size) * steps.z;
    let positions = rows % volume(p.out_size);
    let reach = reach_of(depth % volume(p.kernel));
    return vec4(
{% for lane in "xyzw" %}
        value_at(planes.{{ lane }}, corner_of(positions.{{ lane }}) + reach, 0.0),
{% endfor %}
    );
}
