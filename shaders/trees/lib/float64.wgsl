// Adds float64 numbers as a CPU does, to the bit. Each is the (low, high) words of its encoding.

{% include "lib/fixed_point.wgsl" %}

// For a shift below 64.
fn wide_left(a: vec2<u32>, shift: u32) -> vec2<u32> {
    return shift_left64(a.x, shift) | vec2(0u, select(a.y << (shift & 31u), 0u, shift >= 32u));
}

fn wide_right(a: vec2<u32>, shift: u32) -> vec2<u32> {
    let by = shift & 31u;
    let low = (a.x >> by) | ((a.y << 1u) << (31u - by));
    return select(vec2(low, a.y >> by), vec2(a.y >> by, 0u), shift >= 32u);
}

// That of a denormal counts as one, like the least normal number's.
fn exponent_of(a: vec2<u32>) -> u32 {
    return max((a.y >> 20u) & 0x7ffu, 1u);
}

// The significand, with ten spare bits below it and one above.
fn digits_of(a: vec2<u32>) -> vec2<u32> {
    return wide_left(vec2(a.x, (a.y & 0xfffffu) | select(0u, 0x100000u, (a.y & 0x7ff00000u) != 0u)), 10u);
}

// Both numbers and their sum must be finite.
fn add_float64(first: vec2<u32>, second: vec2<u32>) -> vec2<u32> {
    let sizes = vec2(first.y, second.y) & vec2(0x7fffffffu);
    let swaps = sizes.x < sizes.y || (sizes.x == sizes.y && first.x < second.x);
    let large = select(first, second, swaps);
    let small = select(second, first, swaps);

    let gap = min(exponent_of(large) - exponent_of(small), 63u);
    var aligned = wide_right(digits_of(small), gap);
    // The last bit stands for all that was shifted out.
    aligned.x |= u32(any(wide_left(aligned, gap) != digits_of(small)));
    let sum = add64(digits_of(large), select(aligned, negate64(aligned), ((large.y ^ small.y) >> 31u) == 1u));
    if (sum.x | sum.y) == 0u {
        return vec2(0u, large.y & small.y & 0x80000000u);
    }

    let leading = select(32u + firstLeadingBit(sum.y), firstLeadingBit(sum.x), sum.y == 0u);
    let shift = min(63u - leading, exponent_of(large));
    let digits = wide_left(sum, shift);
    // To the nearest, and from halfway to the even one. A leading bit carries into the exponent.
    let rounds_up = (digits.x & 0x7ffu) + ((digits.x >> 11u) & 1u) > 0x400u;
    let head = (large.y & 0x80000000u) | ((exponent_of(large) - shift) << 20u);
    return add64(wide_right(digits, 11u), vec2(u32(rounds_up), head));
}
