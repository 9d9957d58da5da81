// 64-bit integers as (low, high) words in two's complement, which add up the same in any order.

fn add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn negate64(a: vec2<u32>) -> vec2<u32> {
    return add64(~a, vec2(1u, 0u));
}

// For a shift below 64.
fn shift_left64(value: u32, shift: u32) -> vec2<u32> {
    let moved = value << (shift & 31u);
    return select(vec2(moved, (value >> 1u) >> (31u - (shift & 31u))), vec2(0u, moved), shift >= 32u);
}

// The integer nearest to x * 2^shift, which must fit. Denormals count as zero.
fn to_fixed(x: f32, shift: i32) -> vec2<u32> {
    let bits = bitcast<u32>(x);
    let exponent = (bits >> 23u) & 0xffu;
    let digits = select(0u, (bits & 0x7fffffu) | 0x800000u, exponent > 0u);
    let up = i32(exponent) - 150 + shift;
    let down = u32(clamp(-up, 1, 31));
    let rounded = vec2((digits + (1u << (down - 1u))) >> down, 0u);
    let size = select(rounded, shift_left64(digits, u32(clamp(up, 0, 63))), up >= 0);
    return select(size, negate64(size), (bits >> 31u) == 1u);
}

// The float nearest to the integer.
fn from_fixed(a: vec2<u32>) -> f32 {
    let negative = (a.y >> 31u) == 1u;
    let size = select(a, negate64(a), negative);
    var value = f32(size.x);
    if size.y != 0u {
        // The leading 32 bits, with a sticky last one, so that there is only one rounding.
        let spare = 31u - firstLeadingBit(size.y);
        let top = (size.y << spare) | ((size.x >> 1u) >> (31u - spare)) | u32((size.x << spare) != 0u);
        value = f32(top) * power_of_two(32 - i32(spare));
    }
    return select(value, -value, negative);
}

// For an exponent from -126 to 127.
fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>(u32(exponent + 127) << 23u);
}

// The shift that brings a sum of magnitudes just below 2^61, so that no part of it can overflow.
fn shift_for(total: f32) -> i32 {
    return 187 - i32((bitcast<u32>(total) >> 23u) & 0xffu);
}
