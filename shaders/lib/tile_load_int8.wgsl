// Loads b from int8, four to a word, and scales it on its way into the tile. Bindings 2 and 6.
//
// Params needs: b and scale (Views), block and first_column.

@group(0) @binding(2) var<storage, read> b: array<u32>;
@group(0) @binding(6) var<storage, read> scale: array<f32>;

fn fetch_b(slot: u32, batch: u32, origin: u32, k0: u32, k_end: u32) -> vec4<f32> {
    let line = k0 + slot / {{ x.width // 4 }}u;
    let start = origin + slot % {{ x.width // 4 }}u * 4u;
    if line >= k_end || start >= p.n {
        return vec4(0.0);
    }
    // Columns past the last repeat it. They reach only sums that are never stored.
    let cols = min(start + vec4(0u, 1u, 2u, 3u), vec4(p.n - 1u));
    let bytes = p.b.offset + line * p.b.row + cols;
    let words = select(vec4(b[bytes.w / 4u]), vec4(b[bytes.x / 4u]), bytes / 4u == vec4(bytes.x / 4u));
    let values = bitcast<vec4<i32>>(words << (24u - bytes % 4u * 8u)) >> vec4(24u);
    let s = at(p.scale, 0u, line, 0u) + (p.first_column + cols) / p.block * p.scale.col;
    return vec4<f32>(values) * vec4(scale[s.x], scale[s.y], scale[s.z], scale[s.w]);
}
