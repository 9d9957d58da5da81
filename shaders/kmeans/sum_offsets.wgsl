// Sums over the offsets of listed rows of x from their centres, in 128-bit integers.
//
// With `weighted`, a thread adds up weight * offset in one column over one run of the list, exactly.
// Without it, a thread adds up the squared offsets of one row over one run of the columns. Each
// square and sum is rounded as float64 rounds it, to agree with the distances that the host measures.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/multiply32.wgsl" %}

struct Params {
    x: View,
    centres: View,
{% if weighted %}
    weights: View,
    starts: View,
{% endif %}
    out: View,
    skip_bits: u32,
    label_bits: u32,
    shift: i32,
    width: u32,
    run: u32,
    across: u32,
    size: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<u32>;
// Packed tables: each row's number less its place in the list, and each line's centre.
@group(0) @binding(2) var<storage, read> skips: array<u32>;
@group(0) @binding(3) var<storage, read> labels: array<u32>;
@group(0) @binding(4) var<storage, read> centres: array<u32>;
@group(0) @binding(5) var<storage, read_write> out: array<u32>;
{% if weighted %}
@group(0) @binding(6) var<storage, read> weights: array<u32>;
@group(0) @binding(7) var<storage, read> starts: array<u32>;
{% endif %}

// As in _kernels/kmeans/offsets.py.
const INEXACT = 255u;

// A signed entry of a packed table, from its word. With 0 bits, one word serves every entry.
fn unpack(word: u32, index: u32, bits: u32) -> u32 {
    let spare = (32u - bits) % 32u;
    return bitcast<u32>(bitcast<i32>(word << (spare - index * bits % 32u)) >> spare);
}

fn add128(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    let low = add64(a.xy, b.xy);
    let carry = low.y < a.y || (low.y == a.y && low.x < a.x);
    return vec4(low, add64(add64(a.zw, b.zw), vec2(u32(carry), 0u)));
}

// For signed factors below 2^62 in magnitude.
fn multiply64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let u = select(a, negate64(a), (a.y >> 31u) == 1u);
    let v = select(b, negate64(b), (b.y >> 31u) == 1u);
    let middle = add64(multiply32(u.x, v.y), multiply32(u.y, v.x));
    let size = add128(vec4(multiply32(u.x, v.x), multiply32(u.y, v.y)), vec4(0u, middle, 0u));
    return select(size, add128(~size, vec4(1u, 0u, 0u, 0u)), ((a.y ^ b.y) >> 31u) == 1u);
}

fn low_bits(count: i32) -> vec4<u32> {
    let own = vec4<u32>(clamp(count - vec4(0, 32, 64, 96), vec4(0), vec4(32)));
    return select((vec4(1u) << (own & vec4(31u))) - 1u, vec4(0xffffffffu), own == vec4(32u));
}

// Rounds an unsigned integer to 53 digits, with ties to even.
fn round53(a: vec4<u32>) -> vec4<u32> {
    let ends = select(vec4<i32>(firstLeadingBit(a)) + vec4(1, 33, 65, 97), vec4(0), a == vec4(0u));
    let extra = max(max(ends.x, ends.y), max(ends.z, ends.w)) - 53;
    let kept = ~low_bits(extra);
    let odd = extra > 0 && any((a & kept & low_bits(extra + 1)) != vec4(0u));
    return add128(add128(a, low_bits(extra - 1)), vec4(u32(odd), 0u, 0u, 0u)) & kept;
}

// Whether to_fixed drops any of this float's digits.
fn is_rounded(bits: u32) -> bool {
    let exponent = i32((bits >> 23u) & 0xffu);
    let dropped = (1u << u32(clamp(150 - exponent - p.shift, 0, 24))) - 1u;
    return (bits << 1u) != 0u && (exponent == 0 || ((bits | 0x800000u) & dropped) != 0u);
}

fn work(group: u32, thread: u32) {
    let number = group * 256u + thread;
    if number >= p.size {
        return;
    }
    let line = number / p.across;
    let place = number % p.across;
    let label = unpack(labels[line * p.label_bits / 32u], line, p.label_bits);
    var total = vec4(0u);
    var rounded = false;
{% if weighted %}
    let col = place;
    let end = starts[at(p.starts, 0u, 0u, line + 1u)];
    for (var entry = starts[at(p.starts, 0u, 0u, line)]; entry < end; entry++) {
{% else %}
    let entry = line;
    let end = min(p.width, (place + 1u) * p.run);
    for (var col = place * p.run; col < end; col++) {
{% endif %}
        let row = entry + unpack(skips[entry * p.skip_bits / 32u], entry, p.skip_bits);
        let bits = x[at(p.x, 0u, row, col)];
        let c = at(p.centres, 0u, label, 2u * col);
        let offset = add64(to_fixed(bitcast<f32>(bits), p.shift), negate64(vec2(centres[c], centres[c + 1u])));
{% if weighted %}
        let w = at(p.weights, 0u, entry, 0u);
        total = add128(total, multiply64(offset, vec2(weights[w], weights[w + 1u])));
{% else %}
        total = round53(add128(total, round53(multiply64(offset, offset))));
{% endif %}
        rounded = rounded || is_rounded(bits);
    }

    // Halves it until it fits in 56 bits. The last is sticky, so the host rounds only once.
    let fill = 0u - (total.w >> 31u);
    var exponent = 0u;
    for (; total.w != fill || total.z != fill || (total.y >> 23u) != (fill >> 23u); exponent++) {
        total = (total >> vec4(1u)) | (vec4(total.yzw, fill) << vec4(31u)) | vec4(total.x & 1u, 0u, 0u, 0u);
    }
    out[at(p.out, line, place, 0u)] = (total.x << 8u) | select(exponent, INEXACT, rounded);
    out[at(p.out, line, place, 1u)] = (total.y << 8u) | (total.x >> 24u);
}

{% include "lib/entry.wgsl" %}
