// Loads a as the rows' offsets from the centre of component number `batch`.

{% include "lib/mixture_offsets.wgsl" %}

struct Fetched_a {
    row: Halves,
    centre: Halves,
    // How many elements were left in the line. Negative outside the matrix.
    left: i32,
}

fn fetch_a(slot: u32, batch: u32, origin: u32, k0: u32, k_end: u32) -> Fetched_a {
    let row = origin + slot / {{ tile.depth // 4 }}u;
    let start = k0 + slot % {{ tile.depth // 4 }}u * 4u;
    let left = select(-1, i32(k_end - start), row < p.m);
    let vector = select(0u, start / 4u, left > 0);
    let vectors = ceil_div(p.k, 4u);
    let i = 2u * batch * vectors + vector;
    return Fetched_a(load_row(min(row, p.m - 1u), vector), Halves(table[i], table[i + vectors]), left);
}

fn unpack_a(fetched: Fetched_a) -> vec4<f32> {
    return offset_of(fetched.row, fetched.centre, fetched.left);
}
