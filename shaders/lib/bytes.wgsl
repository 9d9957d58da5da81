// int8 lies four to a word. Reading gives the value as i32.

fn byte_of(word: u32, place: u32) -> i32 {
    return bitcast<i32>(word << (24u - place % 4u * 8u)) >> 24u;
}

{% for name in byte_outputs %}
// Other threads may own the word's other bytes.
fn store_byte_{{ name }}(place: u32, value: i32) {
    let shift = place % 4u * 8u;
    atomicAnd(&{{ name }}[place / 4u], ~(0xffu << shift));
    atomicOr(&{{ name }}[place / 4u], (bitcast<u32>(value) & 0xffu) << shift);
}
{% endfor %}
