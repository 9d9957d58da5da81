// Gives each point its distance along a Hilbert curve through the cube around the tree's root.
//
// A thread takes a point.

{% include "lib/common.wgsl" %}

struct Params {
    rows: u32,
    root: u32,
    axes: u32,
    bits: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> points: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> nodes: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> curve: array<u32>;
@group(0) @binding(4) var<storage, read_write> keys: array<u32>;

fn work(group: u32, thread: u32) {
    let row = group * 256u + thread;
    if row >= p.rows {
        return;
    }
    let root = nodes[p.root];
    let middle = f32(1u << (p.bits - 1u));
    let scaled = (points[row].xyz - root.xyz) / max(root.w, 1e-30) * middle + middle;
    let cell = vec3<u32>(clamp(scaled, vec3(0.0), vec3(2.0 * middle - 1.0)));
    var state = 0u;
    var key = 0u;
    for (var left = p.bits; left > 0u; left--) {
        let own = (cell >> vec3(left - 1u)) & vec3(1u, 1u, p.axes - 2u);
        state = curve[(state & ~7u) | own.x | (own.y << 1u) | (own.z << 2u)];
        key = (key << p.axes) | (state & 7u);
    }
    keys[row] = key;
}

{% include "lib/entry.wgsl" %}
