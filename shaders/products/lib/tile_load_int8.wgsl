// Loads b from int8, four to a word, and scales it on its way into the tile. Bindings 2 and 6.
//
// Params needs: b and scale (Views), block and first_column.

@group(0) @binding(2) var<storage, read> b: array<u32>;
@group(0) @binding(6) var<storage, read> scale: array<f32>;

struct Fetched_b {
    // The four bytes may straddle two words.
    words: vec2<u32>,
    scales: vec4<f32>,
    // Where in the first word they begin, or 4 outside the matrix.
    first_byte: u32,
}

fn fetch_b(slot: u32, batch: u32, origin: u32, k0: u32, k_end: u32) -> Fetched_b {
    let line = k0 + slot / {{ x.width // 4 }}u;
    let start = origin + slot % {{ x.width // 4 }}u * 4u;
    let inside = line < k_end && start < p.n;
    // Columns past the last get any value. They reach only sums that are never stored.
    let cols = min(start + vec4(0u, 1u, 2u, 3u), vec4(p.n - 1u));
    let bytes = select(vec2(0u), p.b.offset + line * p.b.row + cols.xw, inside);
    let s = select(vec4(0u), at(p.scale, 0u, line, 0u) + (p.first_column + cols) / p.block * p.scale.col, inside);
    return Fetched_b(
        vec2(b[bytes.x / 4u], b[bytes.y / 4u]),
        vec4(scale[s.x], scale[s.y], scale[s.z], scale[s.w]),
        select(4u, bytes.x % 4u, inside),
    );
}

fn unpack_b(fetched: Fetched_b) -> vec4<f32> {
    let bytes = fetched.first_byte + vec4(0u, 1u, 2u, 3u);
    let words = select(fetched.words.yyyy, fetched.words.xxxx, bytes < vec4(4u));
    let values = bitcast<vec4<i32>>(words << (24u - bytes % 4u * 8u)) >> vec4(24u);
    return select(vec4(0.0), vec4<f32>(values) * fetched.scales, fetched.first_byte < 4u);
}
