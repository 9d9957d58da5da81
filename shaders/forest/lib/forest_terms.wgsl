// The terms of a split's sums, in fixed point. Channel 0 adds up weights. Each output then has a
// channel for each class, or one for its weighted targets.
//
// `samples` has a row number, a weight and the targets for each place.

fn weight_at(place: u32, shift: i32) -> vec2<u32> {
    return fixed_term(samples[place * (p.outputs + 2u) + 1u], shift);
}

fn target_at(place: u32, output: u32) -> u32 {
    return samples[place * (p.outputs + 2u) + 2u + output];
}

// A positive number never rounds to zero, so no row is weightless.
fn fixed_term(bits: u32, shift: i32) -> vec2<u32> {
    let term = to_fixed(float_of(bits), shift);
    return term | vec2(u32((term.x | term.y) == 0u && i32(bits) > 0), 0u);
}
