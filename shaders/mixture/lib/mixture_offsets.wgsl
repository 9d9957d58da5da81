// A row's offset from a centre. Each is the sum of two float32 halves, so the offset is right to
// float32's last place even in a tight component far from zero.

@group(0) @binding(1) var<storage, read> a: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> table: array<vec4<f32>>;

struct Halves {
    high: vec4<f32>,
    low: vec4<f32>,
}

fn load_row(row: u32, vector: u32) -> Halves {
    let i = (p.a.offset + row * p.a.row) / 4u + vector;
    return Halves(a[i], a[i + p.low]);
}

// `left` counts the row's features from this vector on. What lies past them may be anything.
fn offset_of(row: Halves, centre: Halves, left: i32) -> vec4<f32> {
    // The bits hide the difference from compilers that would regroup the sum.
    let high = bitcast<vec4<f32>>(bitcast<vec4<u32>>(row.high - centre.high) ^ vec4(p.zero));
    let low = select(vec4(0.0), row.low, p.low > 0u) - centre.low;
    return select(vec4(0.0), high + low, vec4(0, 1, 2, 3) < vec4(left));
}

// Keeps a sum of squares finite.
fn bounded(white: vec4<f32>) -> vec4<f32> {
    return clamp(white, vec4(-1e17), vec4(1e17));
}
