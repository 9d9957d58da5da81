// int8 lies four to a word. Reading gives the value as i32.

fn byte_of(word: u32, place: u32) -> i32 {
    return bitcast<i32>(word << (24u - place % 4u * 8u)) >> 24u;
}

fn bytes_of(word: u32) -> vec4<i32> {
    return bitcast<vec4<i32>>(vec4(word) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u);
}

fn word_of(values: vec4<i32>) -> u32 {
    let bytes = (bitcast<vec4<u32>>(values) & vec4(0xffu)) << vec4(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

{% for name in byte_outputs %}
// Other threads may own the word's other bytes.
fn store_byte_{{ name }}(place: u32, value: i32) {
    let shift = place % 4u * 8u;
    atomicAnd(&{{ name }}[place / 4u], ~(0xffu << shift));
    atomicOr(&{{ name }}[place / 4u], (bitcast<u32>(value) & 0xffu) << shift);
}
{% endfor %}
