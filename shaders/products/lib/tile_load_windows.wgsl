// Loads a from a convolution's input. Its rows are the output positions of all the images, and its
// depth runs over a group's channels and the kernel's taps. That matrix is never stored.

{% include "lib/windows.wgsl" %}

// The four windows that a thread reads in every round: their images, and their corners by axis.
struct Windows {
    images: vec4<u32>,
    x: vec4<u32>,
    y: vec4<u32>,
    z: vec4<u32>,
}

fn windows_of(thread: u32, group: u32, origin: u32) -> Windows {
    let rows = min(origin + thread % {{ x.width // 4 }}u * 4u + vec4(0u, 1u, 2u, 3u), vec4(p.m - 1u));
    let strides = p.source_strides.high;
{% for lane in range(4) %}
    let corner{{ lane }} = corner_of(rows[{{ lane }}] % volume(p.out_size));
{% endfor %}
    return Windows(
        p.source.offset + group * strides.y + rows / volume(p.out_size) * strides.z,
{% for axis in "xyz" %}
        vec4(corner0.{{ axis }}, corner1.{{ axis }}, corner2.{{ axis }}, corner3.{{ axis }}),
{% endfor %}
    );
}

struct Fetched_a {
    values: vec4<f32>,
    inside: vec4<bool>,
}

fn fetch_a(slot: u32, group: u32, origin: u32, k0: u32, k_end: u32, windows: Windows) -> Fetched_a {
    let depth = k0 + slot / {{ x.width // 4 }}u;
    let reach = reach_of(depth % volume(p.kernel));
    var inside = vec4(depth < k_end);
    var i = windows.images + depth / volume(p.kernel) * p.source_strides.high.x;
{% for axis in "xyz" %}
    inside &= windows.{{ axis }} + reach.{{ axis }} < vec4(p.source_size.low.{{ axis }});
    i += (windows.{{ axis }} + reach.{{ axis }}) * p.source_strides.low.{{ axis }};
{% endfor %}
    i = select(vec4(0u), i, inside);
    return Fetched_a(vec4(source[i.x], source[i.y], source[i.z], source[i.w]), inside);
}

fn unpack_a(fetched: Fetched_a) -> vec4<f32> {
    return select(vec4(0.0), fetched.values, fetched.inside);
}
