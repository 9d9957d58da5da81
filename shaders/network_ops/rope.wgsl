// Rotary position embedding. A thread turns one pair, whose elements lie `half` apart.
//
// Frequencies come in turns, as 64-bit fractions. Whole turns drop out of the integer product, so
// the angle is as exact at position 1,000,000 as at position 1.

{% include "lib/common.wgsl" %}

struct Params {
    // (low, high) for each of this dispatch's `pairs`, which begin at `first_pair`.
    frequencies: Words,
    // `low` has the strides of (batch, position, head, element).
    source_strides: Axes,
    out_strides: Axes,
    source: View,
    out: View,
    size: u32,
    length: u32,
    heads: u32,
    half: u32,
    pairs: u32,
    first_pair: u32,
    first_position: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

// Vulkan allows the built-in functions an error of 5e-4.
fn cosine_and_sine(turn: u32) -> vec2<f32> {
    let quadrant = (turn + 0x20000000u) >> 30u;
    let x = f32(bitcast<i32>(turn - (quadrant << 30u))) * 1.4629181e-9;
    let s = x * x;
    let cosine = 1.0 + s * (-0.5 + s * (0.041666667 + s * (-0.0013888889 + s * 0.000024801587)));
    let sine = x + x * s * (-0.16666667 + s * (0.0083333333 + s * (-0.00019841270 + s * 0.0000027557319)));
    let near = select(vec2(cosine, sine), vec2(-sine, cosine), quadrant % 2u == 1u);
    return select(near, -near, quadrant >= 2u);
}

fn place(offset: u32, strides: vec4<u32>, index: vec4<u32>) -> vec2<u32> {
    let terms = strides * index;
    return offset + terms.x + terms.y + terms.z + terms.w + vec2(0u, p.half * strides.w);
}

fn work(group: u32, thread: u32) {
    let number = group * 256u + thread;
    if number >= p.size {
        return;
    }
    let pair = number % p.pairs;
    let token = number / p.pairs / p.heads;
    let index = vec4(token / p.length, token % p.length, number / p.pairs % p.heads, p.first_pair + pair);
    let both = p.frequencies[pair / 2u];
    let frequency = select(both.xy, both.zw, pair % 2u == 1u);
    let position = p.first_position + index.y;
    let turn = cosine_and_sine(position * frequency.y + u32(f32(position) * f32(frequency.x) * 2.3283064e-10));
    let read_at = place(p.source.offset, p.source_strides.low, index);
    let write_at = place(p.out.offset, p.out_strides.low, index);
    let x = vec2(source[read_at.x], source[read_at.y]);
    out[write_at.x] = x.x * turn.x - x.y * turn.y;
    out[write_at.y] = x.x * turn.y + x.y * turn.x;
}

{% include "lib/entry.wgsl" %}
