// out[a, i, b] = source[a, indices[i], b]. A thread moves one element.

{% include "lib/common.wgsl" %}

struct Params {
    source: View,
    indices: View,
    out: View,
    size: u32,
    count: u32,
    inner: u32,
    length: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read> indices: array<i32>;
@group(0) @binding(3) var<storage, read_write> out: array<{{ "atomic<u32>" if byte_outputs else "u32" }}>;

{% include "lib/bytes.wgsl" %}

fn work(group: u32, thread: u32) {
    let number = group * 256u + thread;
    if number >= p.size {
        return;
    }
    let b = number % p.inner;
    let i = number / p.inner % p.count;
    let a = number / p.inner / p.count;
    let index = indices[at(p.indices, 0u, 0u, i)];
    let place = at(p.source, a, bitcast<u32>(index) + select(0u, p.length, index < 0), b);
{% if byte_outputs %}
    store_byte_out(at(p.out, a, i, b), byte_of(source[place / 4u], place));
{% else %}
    out[at(p.out, a, i, b)] = source[place];
{% endif %}
}

{% include "lib/entry.wgsl" %}
