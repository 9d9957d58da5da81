// The output of a tiled kernel, at binding 4: up to four neighbours at a time, from element `start`.
// `count` is how many of them lie inside the output, and is at least one.

{% if aligned_out %}
// Every line of the output starts on a vector.
@group(0) @binding(4) var<storage, read_write> out: array<vec4<f32>>;

fn load_out(start: u32, count: u32) -> vec4<f32> {
    return out[start / 4u];
}

fn store_out(start: u32, count: u32, values: vec4<f32>) {
    var whole = values;
    // The rest of a line's last vector is put back. No other thread writes there.
    if count < 4u {
        whole = select(out[start / 4u], values, vec4(0u, 1u, 2u, 3u) < vec4(count));
    }
    out[start / 4u] = whole;
}
{% else %}
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

fn load_out(start: u32, count: u32) -> vec4<f32> {
    let i = start + min(vec4(0u, 1u, 2u, 3u), vec4(count - 1u));
    return vec4(out[i.x], out[i.y], out[i.z], out[i.w]);
}

fn store_out(start: u32, count: u32, values: vec4<f32>) {
    out[start] = values.x;
{% for lane in range(1, 4) %}
    if count > {{ lane }}u {
        out[start + {{ lane }}u] = values[{{ lane }}];
    }
{% endfor %}
}
{% endif %}
