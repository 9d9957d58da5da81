// MurmurHash3's finaliser, a one-to-one scramble.
fn scramble(value: u32) -> u32 {
    var x = (value ^ (value >> 16u)) * 0x85ebca6bu;
    x = (x ^ (x >> 13u)) * 0xc2b2ae35u;
    return x ^ (x >> 16u);
}
