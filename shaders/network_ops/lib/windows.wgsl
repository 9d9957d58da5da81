// Sliding windows over three spatial axes; fewer are padded with axes of length one. Binding 1.
//
// Params needs the fields of lib/window_fields.wgsl.

@group(0) @binding(1) var<storage, read> source: array<f32>;

fn volume(size: Axes) -> u32 {
    return size.low.x * size.low.y * size.low.z;
}

fn unravel(index: u32, size: Axes) -> vec3<u32> {
    let rest = index / size.low.z;
    return vec3(rest / size.low.y, rest % size.low.y, index % size.low.z);
}

// In the padding before the data this wraps around, and so lies past the data as well.
fn corner_of(position: u32) -> vec3<u32> {
    return unravel(position, p.out_size) * p.stride.low.xyz - p.padding.low.xyz;
}

fn reach_of(tap: u32) -> vec3<u32> {
    return unravel(tap, p.kernel) * p.dilation.low.xyz;
}

// `plane` is where a channel of an image begins.
fn value_at(plane: u32, spot: vec3<u32>, padding: f32) -> f32 {
    if all(spot < p.source_size.low.xyz) {
        let strides = spot * p.source_strides.low.xyz;
        return source[p.source.offset + plane + strides.x + strides.y + strides.z];
    }
    return padding;
}
