// x * 2^exponent for a finite x. By the bits, since the power may itself be out of range.
fn scaled(x: f32, exponent: i32) -> f32 {
    let bits = bitcast<u32>(x);
    let own = i32((bits >> 23u) & 0xffu);
    let sign = bits & 0x80000000u;
    let moved = select(bits + (bitcast<u32>(exponent) << 23u), sign | INFINITY, own + exponent > 254);
    return bitcast<f32>(select(moved, sign, own == 0 || own + exponent < 1));
}
