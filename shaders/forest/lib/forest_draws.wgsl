// A node's random draws, as _algorithms/forest/draws.py defines them.

{% include "lib/scramble.wgsl" %}

fn draw(key: u32, stream: u32) -> u32 {
    return scramble(key + (stream + 1u) * 0x9e3779b9u);
}

fn feature_at(key: u32, position: u32, features: u32) -> u32 {
    let bits = firstLeadingBit((features - 1u) | 8u) + 1u;
{% for i in range(4) %}
    let word{{ i }} = draw(key, {{ 5 + i }}u);
{% endfor %}
    var x = position;
    loop {
{% for i in range(4) %}
        x = (x * (word{{ i }} | 1u) + (word{{ i }} >> 16u)) & ((1u << bits) - 1u);
        x ^= x >> (bits / 2u);
{% endfor %}
        if x < features {
            break;
        }
    }
    return (x + draw(key, 2u) % features) % features;
}

fn missing_goes_left(key: u32, feature: u32) -> bool {
    return (draw(draw(key, 4u), feature) >> 31u) == 1u;
}
